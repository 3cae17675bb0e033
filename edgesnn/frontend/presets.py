"""The analysis that suits each kind of sensor."""

from __future__ import annotations

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import FeatureConfig, Signal

SENSORS = ("audio", "emg", "motion", "vibration", "image", "events", "generic")
FRAMES_PER_LATENCY = 12
_SHORTEST_WINDOW, _LONGEST_WINDOW = 4, 1024  # samples; the longest bounds RAM and work
_MOST_PAIRED_CHANNELS = 16  # pairs grow with the square
_SPEECH_WINDOW_S = 0.064


def feature_config_for(signal: Signal, span: int, *, continuous: bool) -> FeatureConfig | None:
    """`span` is the latency, or else a typical recording's length, in samples."""
    if signal.sensor in ("image", "events", "generic"):
        return None
    variance = np.where(signal.spread > 0, np.square(signal.spread), 1).astype(np.float32)
    if signal.sensor == "audio":
        return _audio(signal, span, variance)

    # Half of a latency fills the window, and the other half gathers evidence. A gesture's
    # windows are shorter, so that the network sees the order of its parts.
    window = int(np.clip(span // (2 if continuous else 4), _SHORTEST_WINDOW, _LONGEST_WINDOW))
    hop = int(np.clip(round(span / FRAMES_PER_LATENCY), 1, window // 2))
    bins = window // 2 + 1
    paired = signal.channels <= _MOST_PAIRED_CHANNELS
    if signal.sensor == "emg":  # noise-like, so a taper would only throw samples away
        taper, bands = _unit_power(np.ones(window)), _flat_bands(np.linspace(1, bins, 4))
        return FeatureConfig(hop, taper, bands, variance * 3e-3, power=True, correlation=paired)
    if signal.sensor == "motion":
        bands = _flat_bands(np.geomspace(1, bins, 5))
        kinds = {"level": True, "power": True, "correlation": paired, "lead": paired}
        return FeatureConfig(hop, _hann(window), bands, variance * 1e-3, **kinds)
    if signal.sensor == "vibration":  # machines differ by narrow lines anywhere in the spectrum
        bands = _flat_bands(np.linspace(1, bins, 33))
        return FeatureConfig(hop, _hann(window), bands, variance * 1e-4, power=True)
    raise EdgeSNNError(f"--sensor must be one of {', '.join(SENSORS)}, not {signal.sensor!r}.")


def _audio(signal: Signal, span: int, variance: np.ndarray) -> FeatureConfig:
    if signal.rate_hz is None:
        raise EdgeSNNError("Audio needs its sample rate. Give it with --rate.")
    wanted = np.clip(min(_SPEECH_WINDOW_S * signal.rate_hz, span / 4), 16, 4 * _LONGEST_WINDOW)
    window = 2 ** round(np.log2(wanted))
    mel = np.log1p(np.fft.rfftfreq(window, 1 / signal.rate_hz) / 700)
    corners, width = np.linspace(mel[1], mel[-1], min(24, window // 8) + 2, retstep=True)
    bands = np.clip(1 - np.abs(mel[:, None] - corners[1:-1]) / width, 0, None).astype(np.float32)
    return FeatureConfig(window // 2, _hann(window), bands, variance * 2e-5, context=3)


def _hann(window: int) -> np.ndarray:
    return _unit_power(np.hanning(window + 2)[1:-1])


def _unit_power(taper: np.ndarray) -> np.ndarray:
    """Scaled so that the bins of a one-sided power spectrum add up to the variance."""
    return (taper * np.sqrt(2 / (len(taper) * np.square(taper).sum()))).astype(np.float32)


def _flat_bands(edges: np.ndarray) -> np.ndarray:
    """[bins, bands]. Edges that round to one bin are merged."""
    edges = np.unique(np.round(edges).astype(int))
    bins = np.arange(edges[-1])[:, None]
    return ((edges[:-1] <= bins) & (bins < edges[1:])).astype(np.float32)
