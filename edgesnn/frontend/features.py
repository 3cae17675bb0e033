"""What one window of samples is described by."""

from __future__ import annotations

import numpy as np

from edgesnn.model import FeatureConfig

_STILL = 1e-3  # added to a normalised channel's mean squared step, which may be zero


def extract_features(analysis: FeatureConfig, windows: np.ndarray) -> np.ndarray:
    """[windows, channels, time] to [windows, features].

    Energies are logarithmic, so a change of gain is an offset, which the runtime can follow.
    """
    level = windows.mean(-1)  # [windows, channels]
    centred = windows - level[..., None]
    variance = np.square(centred).mean(-1) + analysis.floor

    spectrum = np.fft.rfft(centred * analysis.taper)
    energy = (np.square(spectrum.real) + np.square(spectrum.imag)) @ analysis.bands
    parts = [np.log(energy + analysis.floor[:, None] / analysis.bands.shape[1])]
    if analysis.level:
        parts.append(level)
    if analysis.power:
        parts.append(np.log(variance))
    if analysis.correlation or analysis.lead:
        parts += _couplings(analysis, centred / np.sqrt(variance)[..., None])
    return np.hstack([part.reshape(len(windows), -1) for part in parts], dtype=np.float32)


def _couplings(analysis: FeatureConfig, unit: np.ndarray) -> list[np.ndarray]:
    """[windows, pairs] for each kind of coupling between channels of unit variance."""
    first, second = np.triu_indices(unit.shape[1], 1)
    parts = []
    if analysis.correlation:
        parts.append((unit @ unit.swapaxes(1, 2))[:, first, second] / analysis.window)
    if analysis.lead:
        slope = np.diff(unit)
        slope /= np.sqrt(np.square(slope).mean(-1, keepdims=True) + _STILL)
        ahead = slope @ unit[..., 1:].swapaxes(1, 2) / (2 * analysis.window)
        parts.append(ahead[:, first, second] - ahead[:, second, first])
    return parts
