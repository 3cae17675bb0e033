"""The protocol of a head. Nothing outside a head asks which one it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from edgesnn.model import Decoding, Model
from edgesnn.model.checks import require
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.engines.number_formats import FORMATS, NumberFormat
from edgesnn.runtime.heads.decisions import Decisions
from edgesnn.runtime.heads.decoders import Decoder, Names, PictureDecoder, RecordingDecoder
from edgesnn.runtime.learning.losses import Loss
from edgesnn.runtime.learning.templates import Templates
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.memory.buffers import Buffer


class Metrics(Protocol):
    """Compares decisions with labels as a stream goes by, in constant memory."""

    title: str  # of the figure that `add` returns
    is_share: bool  # whether that lies between 0 and 1

    def add(self, decisions: Decisions, labels: np.ndarray) -> np.ndarray:
        """Takes a label for each decision. Returns a figure for each, or NaN for no label."""

    def summary(self, names: Sequence[str]) -> dict[str, Any]: ...


class Head(ABC):
    """Turns a network's scores into decisions, and says how those are written and measured."""

    loss_type: ClassVar[type[Loss]]
    follows_drift: ClassVar[bool] = False  # which needs a class in each decision

    def __init__(self, model: Model) -> None:
        self.model, self.loss = model, self.loss_type(model.outputs)
        self.format = FORMATS[model.precision]
        groups, _, targets = model.rehearsal.anchor_targets.shape
        expected = (len(self.loss.group_names(model.outputs.names)), self.loss.targets)
        require((groups, targets) == expected, "anchors cover every output")

    @abstractmethod
    def decide(
        self, samples: np.ndarray, sums: np.ndarray, frames: int, taught: np.ndarray, names: Names
    ) -> Decisions:
        """A decision for each row of `sums`, [n, outputs], each the sum of `frames` scores."""

    @abstractmethod
    def frame_decoder(self, arena: Arena, engine: Engine) -> Decoder:
        """For a model with a latency, which decides at every frame."""

    @abstractmethod
    def columns(self, names: Sequence[str]) -> Sequence[str]:
        """The headings of a table of decisions, after the sample and the time."""

    @abstractmethod
    def cells(self, decisions: Decisions, names: Sequence[str]) -> Iterable[Iterable[str]]:
        """The text of each of those columns. `names` has the text of each label."""

    @abstractmethod
    def wire_fields(self) -> list[tuple[Any, ...]]:
        """The arrays of `Decisions` that a board sends, as the fields of a NumPy record."""

    @abstractmethod
    def metrics(self) -> Metrics: ...

    def buffers(self, form: NumberFormat) -> Iterator[Buffer]:
        """Its share of the memory plan."""
        outputs, window = self.model.outputs.capacity, self.model.decoding.typical_frames
        if self.model.continuous:
            yield Buffer("evidence", "decisions", (outputs,), form.total)
        else:
            yield Buffer("total", "decisions", (outputs,), form.long_total)
            yield Buffer("recent", "decisions", (window, outputs), form.total)

    def describe(self) -> dict[str, Any]:
        """For a command's summary."""
        return {"task": self.model.outputs.task, "regression": bool(self.loss.targets)}

    def wire_record(self) -> np.dtype:
        """A decision on the serial line. `back` counts the samples that came after it."""
        return np.dtype([("back", "<u2"), *self.wire_fields()])

    def decoder(
        self,
        arena: Arena,
        engine: Engine,
        marks_recordings: bool | None,
        templates: Templates | None,
    ) -> Decoder:
        if self.model.continuous:
            return self.frame_decoder(arena, engine)
        if self.model.is_image:
            return PictureDecoder(self.decide, arena)
        return RecordingDecoder(self.decide, arena, marks_recordings, templates)

    def merged_decoding(self, arena: Arena, outputs: int) -> Decoding:
        """The settings of a new model that starts where this arena is now."""
        return self.model.decoding
