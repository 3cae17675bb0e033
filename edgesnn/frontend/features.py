"""What one window of samples is described by."""

from __future__ import annotations

import numpy as np

from edgesnn.model import FeatureConfig

_LEAST_SLOPE = 1e-3  # added to a normalised channel's mean squared step, which may be zero


def extract_features(analysis: FeatureConfig, windows: np.ndarray) -> np.ndarray:
    """[windows, channels, time] to [windows, features].

    Energies are logarithmic, so a change of gain is an offset, which the runtime can follow.
    """
    # One allocation for the large temporaries. Several would be paged in afresh at each call.
    work = np.empty((3, *windows.shape), np.float32)
    level = windows.mean(-1)  # [windows, channels]
    centred = np.subtract(windows, level[..., None], work[0])
    variance = np.square(centred, work[1]).mean(-1) + analysis.floor

    # NumPy keeps to float32 only with a norm, whose division by the length the taper undoes.
    tapered = np.multiply(centred, analysis.taper * analysis.window, work[1])
    spectrum = np.fft.rfft(tapered, norm="forward")
    real, imaginary = work[1:, ..., : spectrum.shape[-1]]
    power = np.add(np.square(spectrum.real, real), np.square(spectrum.imag, imaginary), real)
    energy = power @ analysis.bands
    parts = [np.log(energy + analysis.floor[:, None] / analysis.bands.shape[1])]
    if analysis.level:
        parts.append(level)
    if analysis.power:
        parts.append(np.log(variance))
    if analysis.correlation or analysis.lead:
        parts += _couplings(
            analysis, np.divide(centred, np.sqrt(variance)[..., None], centred), work[1:]
        )
    return np.hstack([part.reshape(len(windows), -1) for part in parts], dtype=np.float32)


def is_energy(analysis: FeatureConfig) -> np.ndarray:
    """[features] bool: the logarithms of energies, which a change of gain shifts alike."""
    channels = len(analysis.floor)
    sizes = [channels * each for each in (analysis.bands.shape[1], analysis.level, analysis.power)]
    return np.repeat([True, False, True, False], [*sizes, analysis.features - sum(sizes)])


def _couplings(analysis: FeatureConfig, unit: np.ndarray, work: np.ndarray) -> list[np.ndarray]:
    """[windows, pairs] for each kind of coupling between channels of unit variance."""
    first, second = np.triu_indices(unit.shape[1], 1)
    parts = []
    if analysis.correlation:
        parts.append((unit @ unit.swapaxes(1, 2))[:, first, second] / analysis.window)
    if analysis.lead:
        slope = np.subtract(unit[..., 1:], unit[..., :-1], work[0, ..., 1:])
        slope /= np.sqrt(np.square(slope, work[1, ..., 1:]).mean(-1, keepdims=True) + _LEAST_SLOPE)
        ahead = slope @ unit[..., 1:].swapaxes(1, 2) / (2 * analysis.window)
        parts.append(ahead[:, first, second] - ahead[:, second, first])
    return parts
