"""The arrays of a `.npz` file, each opened when it is asked for."""

from __future__ import annotations

import zipfile
from io import BufferedReader

from edgesnn.streams.chunks import check_class_count
from edgesnn.streams.limits import CHUNK_VALUES
from edgesnn.streams.problems import Unreadable, decoding
from edgesnn.streams.stored_array import StoredArray, decoding_numpy


class Archive:
    def __init__(self, file: BufferedReader) -> None:
        with decoding_numpy():
            self._zip = zipfile.ZipFile(file)
        self.members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}

    def get(self, key: str) -> StoredArray | None:
        if (member := self.members.get(key)) is None:
            return None
        with decoding_numpy():
            # zipfile bounds its output only for the two methods that NumPy writes.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            return StoredArray(key, self._zip.open(member), member.file_size)

    def names(self, key: str, count: int | None = None) -> tuple[str, ...] | None:
        if (stored := self.get(key)) is None:
            return None
        names = stored.whole()
        if count is None:
            check_class_count(len(names))
        elif len(names) != count:
            each = "recording in starts" if key == "subject" else key.removesuffix("_names")
            raise Unreadable(
                f"{key} has {len(names)} entries. It needs {count}, one for each {each}."
            )
        with decoding(f"text in {key}", ValueError, SystemError):
            return tuple(names.astype(str).tolist())

    def class_names(self, y: StoredArray) -> list[str]:
        """Checks every label now, so that nothing is learned from a file that fails half-way."""
        given = self.names("class_names")
        if y.width != 1 or y.dtype.kind in "US":
            raise Unreadable(
                "y must be class numbers [time], with their names in class_names, "
                "or floats [time, targets] for regression."
            )
        lowest = highest = -1
        for block in y.blocks(CHUNK_VALUES):
            lowest, highest = min(lowest, int(block.min())), max(highest, int(block.max()))
        if lowest < -1:
            raise Unreadable(f"y holds {lowest}. Number classes from 0, with -1 for no label.")
        if given is None:
            check_class_count(highest + 1)
            return [str(number) for number in range(highest + 1)]
        if highest >= len(given):
            raise Unreadable(
                f"y holds {highest}, but class_names has {len(given)} names. Number classes from 0."
            )
        return list(given)
