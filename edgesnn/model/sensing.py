"""The signal that a model expects, and the settings that turn its samples into frames."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgesnn.model.checks import require, require_array

# Frames are clipped so that int8 holds them, in steps of FRAME_STEP.
FRAME_STEP = 1 / 16
FRAME_LIMIT = 127 * FRAME_STEP


@dataclass(frozen=True, eq=False)
class Signal:
    """The samples of the training data."""

    sensor: str
    dtype: str
    mean: np.ndarray  # [channels]
    spread: np.ndarray  # [channels] standard deviation
    rate_hz: float | None = None
    channel_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        require_array("the signal's mean", self.mean, None)
        require_array("the signal's spread", self.spread, self.channels)
        require(self.rate_hz is None or self.rate_hz > 0, "the rate is positive")
        require(
            np.dtype(np.sctypeDict.get(self.dtype, object)).kind in "biuf", "samples are numbers"
        )
        names = self.channel_names
        require(names is None or len(names) == self.channels, "each channel has one name")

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
class Analysis:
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


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """frame = clip((features - mean) * scale @ projection)

    Without an analysis the features are the samples themselves, so one sample is one frame.
    """

    mean: np.ndarray  # [features]
    scale: np.ndarray  # [features]
    analysis: Analysis | None = None
    projection: np.ndarray | None = None  # [features, width]

    def __post_init__(self) -> None:
        features = self.analysis.features * self.analysis.context if self.analysis else None
        require_array("the front end's mean", self.mean, features)
        require_array("the front end's scale", self.scale, len(self.mean))
        require_array("projection", self.projection, len(self.mean), None)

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
    def hop(self) -> int:
        return self.analysis.hop if self.analysis else 1
