"""Turns a reader's errors into one message that names the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from edgesnn.errors import EdgeSNNError


class ReadError(Exception):
    """A cause and its fix, without the file's name, which `error_context` adds."""


def damaged_file(how: str) -> ReadError:
    return ReadError(f"is damaged ({how}). Copy or save it again.")


@contextmanager
def error_context(name: object) -> Iterator[None]:
    """Reraises read errors as `EdgeSNNError`, prefixed with the file's `name`."""
    try:
        yield
    except ReadError as error:
        raise EdgeSNNError(f"{name}: {error}") from None
    except FileNotFoundError:
        raise EdgeSNNError(f"{name}: no such file or folder. Check the path.") from None
    except OSError as error:
        raise EdgeSNNError(f"{name}: cannot be read ({error.strerror or error}).") from None


@contextmanager
def library_errors(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Reraises as `ReadError` the `errors` with which a library rejects a file."""
    try:
        yield
    except BaseException as error:
        # faery is written in Rust, whose panic is no `Exception` and cannot be imported.
        if isinstance(error, errors) or type(error).__name__ == "PanicException":
            cause = f"is damaged, or is not {kind} ({str(error)[:120]})"
            raise ReadError(f"{cause}. Copy or save it again.") from None
        raise


def join_names(names: Iterable[str], limit: int = 16) -> str:
    """Names for a message, truncated after `limit`.

    >>> join_names("abcd", limit=2)
    'a, b and 2 more'
    """
    names = list(names)
    shown = ", ".join(name[:60] for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
