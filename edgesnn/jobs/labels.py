"""Translates a stream's labels to a model's classes or targets, by name."""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.decider import Decider
from edgesnn.runtime.inputs import class_index
from edgesnn.streams import Chunk, Stream


class Translator:
    def __init__(self, runtime: Decider, stream: Stream) -> None:
        self._runtime, self._stream = runtime, stream
        wanted = "targets" if runtime.head.loss.targets else "classes"
        given = "targets" if stream.target_names else "classes" if stream.class_names else wanted
        if given != wanted:
            raise EdgeSNNError(
                f"{stream.name}: its labels are {given}, but the model has {wanted}. Classes are "
                "names or integers, and targets are floats."
            )
        self._columns = [self._column(name) for name in stream.target_names]

    def labels(self, chunk: Chunk) -> np.ndarray:
        """In the model's terms, with no label where the chunk has none."""
        none = self._runtime.head.loss.no_label
        labels = np.full((len(chunk.samples), *none.shape), none)
        has_names = self._stream.class_names or self._stream.target_names
        if chunk.labels is None or not len(labels) or not has_names:
            return labels
        if chunk.labels.ndim == 2:
            labels[:, self._columns] = chunk.labels
            return labels
        counts = np.bincount(chunk.labels + 1)[1:]  # a class that is listed but unused is harmless
        table = [self.index(label) if count else -1 for label, count in enumerate(counts)]
        return np.array([*table, -1], np.int32)[chunk.labels]

    def index(self, label: int) -> int:
        name = self._stream.class_names[label]
        try:
            return class_index(name, self._runtime.names)
        except EdgeSNNError as error:
            if name == str(label) and label < len(self._runtime.names) and self._unnamed():
                return label
            hint = "If it is a new class, add it with `edgesnn adapt --new-class`."
            raise EdgeSNNError(f"{self._stream.name}: {error} {hint}") from error

    def _unnamed(self) -> bool:
        """A `.npz` without class names holds indices, unless the model's names are numbers too."""
        is_npz = self._stream.name.lower().endswith(".npz")
        return is_npz and not any(name.isdigit() for name in self._runtime.names)

    def _column(self, target: str) -> int:
        names, given = self._runtime.names, self._stream.target_names
        if given == tuple(f"y{column}" for column in range(len(names))):  # unnamed: by position
            return given.index(target)
        try:
            return class_index(target, names)
        except EdgeSNNError as error:
            raise EdgeSNNError(
                f"{self._stream.name}: unknown target {target!r}. The model's are "
                f"{', '.join(names)}."
            ) from error
