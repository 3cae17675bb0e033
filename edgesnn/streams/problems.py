"""How a reader's complaint becomes one message that names the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from edgesnn.errors import EdgeSNNError


class Unreadable(Exception):
    """A cause and its fix, raised by code that need not know which file it is reading."""


def damaged(how: str) -> Unreadable:
    return Unreadable(f"is damaged ({how}). Copy or save it again.")


@contextmanager
def blame(name: object) -> Iterator[None]:
    """Report what goes wrong inside as a problem with the file `name`."""
    try:
        yield
    except Unreadable as problem:
        raise EdgeSNNError(f"{name}: {problem}") from None
    except FileNotFoundError:
        raise EdgeSNNError(f"{name}: no such file or folder. Check the path.") from None
    except OSError as error:
        raise EdgeSNNError(f"{name}: cannot be read ({error.strerror or error}).") from None


@contextmanager
def decoding(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Report the `errors` by which a format's library rejects a file."""
    try:
        yield
    except errors as error:
        raise Unreadable(
            f"is damaged, or is not {kind} ({str(error)[:120]}). Copy or save it again."
        ) from None


def listed(names: Iterable[str], most: int = 16) -> str:
    """Names for a message, cut short where there are many.

    >>> listed("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    shown = ", ".join(name[:60] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
