"""Shared by the readers that use the faery library."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from edgesnn.streams.errors import ReadError, damaged_file
from edgesnn.streams.options import ReadOptions, Size


@contextmanager
def faery_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A Rust panic is no `Exception`, and its class cannot be imported.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise damaged_file(str(error)[:120]) from None
        raise


def stated_size(dimensions: tuple[int, int], options: ReadOptions) -> Size:
    """The sensor's size as the file gives it, unless the user names a larger one."""
    stated = Size(*dimensions)
    if options.sensor_size and not options.sensor_size.holds(stated):
        raise ReadError(f"its sensor has {stated} pixels, more than --sensor-size says.")
    return options.sensor_size or stated
