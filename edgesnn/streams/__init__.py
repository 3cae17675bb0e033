"""Any source of sensor data, as chunks of samples and labels. See docs/data.md."""

from edgesnn.streams.formats import FORMATS
from edgesnn.streams.opening import Recording, Recordings, open_stream, read_recordings
from edgesnn.streams.options import DTYPES, LABEL_SOURCES, Expected, ReadOptions, Size
from edgesnn.streams.stream import Chunk, LateLabel, Stream
