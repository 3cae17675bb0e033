"""Bounds on a reader's memory, whatever a file claims. docs/data.md lists them."""

from edgesnn.streams.errors import ReadError

CHUNK_VALUES = 65_536
MAX_CHANNELS = CHUNK_VALUES  # so that a chunk always holds a whole sample
MAX_SIDE = 16_384  # pixels of a sensor or a frame
MAX_CLASSES = 4096
MAX_LINE_CHARS = 2**20
MAX_LABEL_ROWS = 100_000
MAX_WHOLE_BYTES = 16 * 2**20  # for what is read at once: a JSON file, an .npz's small arrays


def samples_per_chunk(channels: int) -> int:
    if not 1 <= channels <= MAX_CHANNELS:
        raise ReadError(
            f"has {channels} values a sample, and 1 to {MAX_CHANNELS} can be read. "
            "Time must be the first axis."
        )
    return CHUNK_VALUES // channels


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ReadError(
            f"has more than {MAX_CLASSES} classes. "
            "Check that its labels are classes, not measurements or serial numbers."
        )
