"""Array operations, device choice and the memory budget."""

from .arrays import Array
from .base import HOST, Backend
from .devices import choose_backend, home_backend

__all__ = ["HOST", "Array", "Backend", "choose_backend", "home_backend"]
