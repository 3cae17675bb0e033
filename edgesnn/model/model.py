"""A whole model: everything between a sensor's samples and a decision."""

from __future__ import annotations

from dataclasses import dataclass, field

from edgesnn.model.checks import SINCE_3, require
from edgesnn.model.matching import Matching
from edgesnn.model.network import Network
from edgesnn.model.sensing import FrontEnd, Signal
from edgesnn.model.settings import Decoding, Learning, Outputs, Rehearsal


@dataclass(frozen=True, eq=False)
class Model:
    signal: Signal
    front_end: FrontEnd
    network: Network
    outputs: Outputs
    decoding: Decoding
    learning: Learning
    rehearsal: Rehearsal
    matching: Matching | None = field(default=None, metadata=SINCE_3)

    def __post_init__(self) -> None:
        inputs, *_, outputs = self.network.widths
        require(self.signal.channels == self.front_end.channels, "the front end fits the signal")
        require(self.front_end.width == inputs, "the network fits the front end")
        require(len(self.outputs.names) == outputs, "each output has a name")
        for layer in self.network.layers:
            require(len(layer.b_matrix) == self.outputs.capacity, "B has a row for each output")
        for rule, rates in self.learning.step_sizes.items():
            require(len(rates) == len(self.network.parts), f"{rule} has all its learning rates")
        layers = range(len(self.network.layers))
        require(set(self.learning.frozen_layers) <= set(layers), "frozen layers exist")
        require(len(self.rehearsal.jitter) == inputs, "anchors are made of frames")
        require(self.look_back_frames >= self.longest_example, "the history holds an example")
        self._check_steps()
        if self.matching:
            self._check_matching(self.matching)

    def _check_matching(self, matching: Matching) -> None:
        rehearsal, values = self.rehearsal, matching.parts * len(matching.projection)
        has_classes = self.outputs.mean is None and rehearsal.anchors.size
        require(has_classes and not self.is_image, "prototypes are of a stream's anchored classes")
        require(len(matching.prototypes) == len(self.outputs.names), "each class has prototypes")
        require(values == rehearsal.rows * self.front_end.width, "the projection fits an example")
        is_frame = rehearsal.span == rehearsal.rows == 1
        require(is_frame or not self.continuous, "with a latency, prototypes are of one frame")

    def _check_steps(self) -> None:
        encoder, weights = self.front_end.encoder, self.decoding.step_weights
        if self.is_image:
            timeless = not (self.continuous or self.front_end.analysis or encoder.kind == "delta")
            require(timeless, "a picture is decided on alone, without a latency or a delta encoder")
            require(len(weights) in (0, encoder.steps), "the decoder has a weight for each step")
            require(encoder.steps <= self.longest_example, "an example holds a picture's steps")
            require(encoder.kind != "rate" or encoder.steps > 1, "a picture's rate needs steps")
        else:
            plain = encoder.steps == 1 and encoder.kind != "binary" and not weights
            require(plain, "only pictures have binary digits, several steps or step weights")

    @property
    def precision(self) -> str:
        return self.network.readout.weights.dtype.name

    @property
    def continuous(self) -> bool:
        """Whether it decides at every frame, rather than once a recording."""
        return self.decoding.latency is not None

    @property
    def is_image(self) -> bool:
        """Whether each sample is a picture, and so a recording of its own."""
        return self.signal.sensor == "image"

    @property
    def longest_example(self) -> int:
        return max(self.rehearsal.span, self.decoding.longest_frames)

    @property
    def look_back_frames(self) -> int:
        # A block of new frames is written to the history before any of them is learned from.
        return self.rehearsal.history - self.learning.block

    @property
    def look_back(self) -> float:
        """How far back a late label may reach, in the signal's time unit."""
        samples = self.look_back_frames // self.front_end.encoder.steps * self.front_end.hop
        return samples / self.signal.samples_per_unit
