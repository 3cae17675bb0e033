"""Sizes that keep a reader's memory bounded, whatever a file claims. docs/data.md lists them."""

CHUNK_VALUES = 65_536
MAX_CHANNELS = CHUNK_VALUES  # so that a chunk always holds a whole sample
MAX_SIDE = 16_384  # pixels of a sensor or a frame
MAX_CLASSES = 4096
MAX_LINE_CHARS = 2**20
MAX_LABEL_ROWS = 100_000
MAX_WHOLE_BYTES = 16 * 2**20  # what cannot be streamed: a JSON file, an .npz's small arrays
