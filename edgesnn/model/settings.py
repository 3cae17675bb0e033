"""How a model decides and how it learns. Pretraining chooses these from the data."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from edgesnn.model.checks import MAX_FAN_IN, MAX_REPLAY_STEPS, SINCE_2, require, require_array


@dataclass(frozen=True, eq=False)
class Outputs:
    """Classes, or real-valued targets."""

    names: tuple[str, ...]
    spare: int = 0  # outputs for classes that are added on the device
    mean: np.ndarray | None = None  # [targets]; a target is score * spread + mean
    spread: np.ndarray | None = None  # [targets]
    head: str | None = field(default=None, metadata=SINCE_2)  # if the outputs do not imply it

    def __post_init__(self) -> None:
        require(len(set(self.names)) == len(self.names) > 0, "outputs have distinct names")
        require((self.mean is None) == (self.spread is None), "targets have a mean and a spread")
        require(self.spare >= 0 if self.mean is None else self.spare == 0, "only classes are spare")
        require_array("the targets' mean", self.mean, len(self.names))
        require_array("the targets' spread", self.spread, len(self.names))

    @property
    def task(self) -> str:
        """The name of the model's head."""
        return self.head or ("classify" if self.mean is None else "regress")

    @property
    def capacity(self) -> int:
        """The number of outputs, with the spare ones."""
        return len(self.names) + self.spare


@dataclass(frozen=True)
class Decoding:
    """From each frame's scores to decisions.

    A model with a latency decides at every frame, on evidence that is updated as
    e[t] = decay * max(e[t-1] - max(e[t-1]), -bound) + scores[t]. The bound lets a new class catch
    up in a fixed time, however long the old one lasted. A model without a latency decides on the
    mean scores of a recording, each step's times its entry in `step_weights` if there are any.
    """

    latency: float | None  # in the signal's time unit
    decay: float = 0.0
    bound: float = 0.0
    typical_frames: int = 1  # of a training recording, if there is no latency
    longest_frames: int = 1
    # confidence = sigmoid(slope * margin + intercept), where margin is the winner's lead
    frozen_confidence: tuple[float, float] = (1.0, 0.0)
    adapted_confidence: tuple[float, float] = (1.0, 0.0)
    step_weights: tuple[float, ...] = field(default=(), metadata=SINCE_2)  # for a picture's steps

    def __post_init__(self) -> None:
        require(0 <= self.decay <= 1 and self.bound >= 0, "evidence decays, and is bounded")
        require(1 <= self.typical_frames <= self.longest_frames, "recordings have frames")


@dataclass(frozen=True)
class Learning:
    """TESS's constants. docs/design.md has the equations."""

    step_sizes: dict[str, tuple[float, ...]]  # by rule, a learning rate for each of `Network.parts`
    readout_only_step: float  # the readout's, when it is rehearsed and the layers are frozen
    block: int = 4  # weights change once in this many frames
    lambda_pre: float = 0.5
    lambda_post: float = 0.2
    alpha_pre: float = 1.0
    alpha_post: float = 1.0
    t_l: int = 0  # frames at the start of a labelled interval that teach nothing
    gain: float = 1.0  # of B o in the local loss
    smoothing: int = 1  # frames over which scores are averaged before their error is taken
    frozen_layers: tuple[int, ...] = ()  # which never learn, so their weights need no RAM
    # The block for the rules that learn in stream order, in float32. A longer one is faster.
    stream_block: int | None = field(default=None, metadata=SINCE_2)

    def __post_init__(self) -> None:
        counts = (self.block, self.smoothing, 1 if self.stream_block is None else self.stream_block)
        require(min(counts) >= 1, "blocks and smoothing are positive")
        require(2 * max(self.block, self.stream_block or 0) <= MAX_FAN_IN, "blocks are short")
        require(self.t_l >= 0, "t_l is not negative")
        require(self.alpha_post in (1, 0, -1), "alpha_post is 1, 0 or -1")
        require(0 <= self.lambda_pre < 1 and 0 <= self.lambda_post < 1, "traces decay")


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """The replay buffer of labelled examples, and how it is replayed.

    An example is a few evenly spaced rows of a span of frames, in int8. Each class has slots of
    its own; real-valued targets share one group. Anchors are examples from pretraining.
    """

    anchors: np.ndarray  # [groups, anchors, rows, width] int8; there may be none
    anchor_targets: np.ndarray  # [groups, anchors, targets]
    slots: int  # examples kept for each group
    history: int  # frames kept, for examples and for labels that come late
    span: int  # frames that an example covers
    spacing: int  # frames between the examples of one labelled interval
    steps: int  # frames in a replay of an example
    warm_up: int  # the first of those steps, which teach nothing
    replays: int  # that follow the newest example, with a learning rate that falls to zero
    replays_per_block: int  # bounds the work in a live stream
    anchor_share: float  # of the replays of a class that has examples of its own
    jitter: np.ndarray  # [width]: the spread of the noise that is added to a replay
    blocks_per_replay: int = field(default=1, metadata=SINCE_2)  # where a replay is very long

    def __post_init__(self) -> None:
        require_array("jitter", self.jitter, None)
        require_array("anchors", self.anchors, None, None, None, len(self.jitter), dtype=np.int8)
        require_array("anchor_targets", self.anchor_targets, *self.anchors.shape[:2], None)
        counts = (self.slots, self.span, self.spacing, self.replays, self.replays_per_block)
        require(
            min(*counts, self.blocks_per_replay, len(self.anchors), self.rows) >= 1,
            "rehearsal sizes are positive",
        )
        require(self.replays * self.steps <= MAX_REPLAY_STEPS, "rehearsal is bounded")
        require(0 <= self.warm_up < self.steps, "a replay outlasts its warm-up")

    @property
    def rows(self) -> int:
        return self.anchors.shape[2]
