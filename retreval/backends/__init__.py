"""Array operations, device choice and the memory budget."""

from .arrays import Array
from .base import Backend
from .devices import choose_backend, home_backend
from .numpy_backend import HOST

__all__ = ["HOST", "Array", "Backend", "choose_backend", "home_backend"]
