"""One message for whatever goes wrong while a file is read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError, MissingExtra


@contextmanager
def blaming_the_file(file: str) -> Iterator[None]:
    try:
        yield
    except MissingExtra:
        raise
    except InputError as error:
        raise InputError(f"Cannot read {file}: ", *error.parts) from error
    except MemoryError as error:
        raise InputError(f"{file} does not fit in memory. Save it as .npy.") from error
    except Exception as error:
        # Damaged bytes can make the decoders of these formats raise nearly anything.
        reason = getattr(error, "strerror", None) or (
            f"it is truncated or damaged ({str(error)[:200]}). Copy or save it again"
        )
        raise InputError(f"Cannot read {file}: {reason}.") from error
