"""The signal that a model expects, and the settings that turn its samples into frames."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from edgesnn.model.checks import SINCE_2, require, require_array

# Frames are clipped so that int8 holds them, in steps of FRAME_STEP.
FRAME_STEP = 1 / 16
FRAME_LIMIT = 127 * FRAME_STEP
MAX_ENCODER_STEPS, MAX_BINARY_DIGITS = 1024, 24
EncoderKind = Literal["direct", "binary", "rate", "delta"]


@dataclass(frozen=True, eq=False)
class Signal:
    """The samples of the training data."""

    sensor: str
    dtype: str
    mean: np.ndarray  # [channels]
    spread: np.ndarray  # [channels] standard deviation
    rate_hz: float | None = None
    channel_names: tuple[str, ...] | None = None
    # Of one sample, if it is a picture or a line. Its values, in order, are the channels.
    shape: tuple[int, ...] | None = field(default=None, metadata=SINCE_2)

    def __post_init__(self) -> None:
        require_array("the signal's mean", self.mean, None)
        require_array("the signal's spread", self.spread, self.channels)
        require(self.rate_hz is None or self.rate_hz > 0, "the rate is positive")
        require(
            np.dtype(np.sctypeDict.get(self.dtype, object)).kind in "biuf", "samples are numbers"
        )
        names = self.channel_names
        require(names is None or len(names) == self.channels, "each channel has one name")
        fits = self.shape is None or (
            math.prod(self.shape) == self.channels and min(self.shape) > 0
        )
        require(fits, "a sample's shape holds its channels")

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def samples_per_unit(self) -> float:
        """Times are in seconds, or in samples if no rate is known."""
        return self.rate_hz or 1.0

    @property
    def time_unit(self) -> str:
        return "s" if self.rate_hz else "samples"


@dataclass(frozen=True, eq=False)
class FeatureConfig:
    """What is measured in each window of samples. Band energies always are."""

    hop: int  # samples from one window to the next
    taper: np.ndarray  # [window]
    bands: np.ndarray  # [window // 2 + 1, bands]: each band's share of each spectral bin
    floor: np.ndarray  # [channels]: a variance that counts as silence
    level: bool = False  # each channel's mean
    power: bool = False  # each channel's variance
    correlation: bool = False  # of each pair of channels
    lead: bool = False  # which channel of each pair is ahead: a movement's sense of rotation
    context: int = 1  # consecutive windows that make one frame

    def __post_init__(self) -> None:
        require_array("taper", self.taper, None)
        require_array("bands", self.bands, self.window // 2 + 1, None)
        require_array("floor", self.floor, None)
        require(1 <= self.hop <= self.window, "windows leave no sample out")
        require(self.context >= 1 and (self.floor > 0).all(), "context and floor are positive")

    @property
    def window(self) -> int:
        return len(self.taper)

    @property
    def reach(self) -> int:
        """How many samples one frame depends on."""
        return self.window + (self.context - 1) * self.hop

    @property
    def features(self) -> int:
        """How many numbers describe one window."""
        channels = len(self.floor)
        each = self.bands.shape[1] + self.level + self.power
        return channels * each + channels * (channels - 1) // 2 * (self.correlation + self.lead)


@dataclass(frozen=True)
class Encoder:
    """How values become the network's input. Each gives `steps` frames.

    direct: as they are.
    binary: the binary digits of a value's place in [low, high), highest first, one a step.
    rate: evenly spread spikes, on a share of the steps that is the value's place in [low, high].
    delta: +1 or -1 when a value has crossed a multiple of `level`, upwards or downwards.
    """

    kind: EncoderKind = "direct"
    steps: int = 1
    low: float = 0.0
    high: float = 1.0
    level: float = 0.5

    def __post_init__(self) -> None:
        require(self.kind in get_args(EncoderKind), f"{self.kind!r} is not a kind of encoder")
        most = MAX_BINARY_DIGITS if self.kind == "binary" else MAX_ENCODER_STEPS
        require(1 <= self.steps <= most, f"the {self.kind} encoder has 1 to {most} steps")
        require(self.low < self.high and self.level > 0, "an encoder's range is not empty")

    @property
    def spikes(self) -> bool:
        return self.kind != "direct"

    @property
    def is_identity(self) -> bool:
        return self.kind == "direct" and self.steps == 1


DIRECT = Encoder()


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """frames = encoder(clip((features - mean) * scale @ projection))

    Without an analysis the features are the samples themselves, so one sample is one frame.
    """

    mean: np.ndarray  # [features]
    scale: np.ndarray  # [features]
    analysis: FeatureConfig | None = None
    projection: np.ndarray | None = None  # [features, width]
    # Features may come as planes, [channel, row, column]. Frames are [row, column, channel].
    planes: int = field(default=1, metadata=SINCE_2)
    encoder: Encoder = field(default=DIRECT, metadata=SINCE_2)
    # If not, a value that would be clipped is refused. An imported network was never trained so.
    clips: bool = field(default=True, metadata=SINCE_2)

    def __post_init__(self) -> None:
        features = self.analysis.features * self.analysis.context if self.analysis else None
        require_array("the front end's mean", self.mean, features)
        require_array("the front end's scale", self.scale, len(self.mean))
        require_array("projection", self.projection, len(self.mean), None)
        require(self.planes >= 1 and self.width % self.planes == 0, "planes are of one size")
        require(self.planes == 1 or self.projection is None, "planes are not projected")

    @property
    def channels(self) -> int:
        return len(self.analysis.floor if self.analysis else self.mean)

    @property
    def width(self) -> int:
        return len(self.mean) if self.projection is None else self.projection.shape[1]

    @property
    def window(self) -> int:
        return self.analysis.window if self.analysis else 1

    @property
    def reach(self) -> int:
        return self.analysis.reach if self.analysis else 1

    @property
    def hop(self) -> int:
        return self.analysis.hop if self.analysis else 1
