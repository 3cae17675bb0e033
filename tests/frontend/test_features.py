"""Each sensor's features, against textbook values for signals whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from edgesnn import EdgeSNNError
from edgesnn.frontend import Framer, feature_config_for, to_frames
from edgesnn.model import FRAME_LIMIT, FrontEnd, Signal


def sensing(sensor, channels=1, span=256, rate_hz=1000.0, continuous=True):
    ones = np.ones(channels, np.float32)
    signal = Signal(sensor, "float32", 0 * ones, ones, rate_hz)
    return signal, feature_config_for(signal, span, continuous=continuous)


def features(signal, analysis, x):
    return Framer(signal, analysis).process(np.float32(x).reshape(len(x), -1)).values


def test_emg_features_equal_a_direct_fourier_sum_and_numpy_statistics():
    signal, analysis = sensing("emg", channels=3, span=64)
    x = np.random.default_rng(0).normal(5, 2, (100, 3)) @ np.triu(np.ones((3, 3)))
    analysis = replace(analysis, floor=analysis.floor * 1e-6)
    size, got = analysis.window, features(signal, analysis, x)
    waves = np.exp(-2j * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(size)) / size)
    assert len(got) == (100 - size) // analysis.hop + 1
    for number, row in enumerate(got):
        window = x[number * analysis.hop :][:size]
        energies = (2 * np.abs(waves @ window / size) ** 2).T @ analysis.bands
        pairs = np.corrcoef(window.T)[[0, 0, 1], [1, 2, 2]]
        wanted = [*np.log(energies).ravel(), *np.log(window.var(0)), *pairs]
        np.testing.assert_allclose(row, wanted, atol=1e-4)


@pytest.mark.parametrize("hertz", [40, 130, 333, 470])
def test_a_vibration_line_lands_in_its_band_with_its_power(hertz):
    signal, analysis = sensing("vibration", span=1024)
    row = features(signal, analysis, 7 + 3 * np.sin(2 * np.pi * hertz * np.arange(512) / 1000))[0]
    assert row[:-1].argmax() == int(hertz / 500 * 32)
    np.testing.assert_allclose([np.exp(row[:-1]).sum(), np.exp(row[-1])], 3**2 / 2, rtol=0.02)


@pytest.mark.parametrize("hertz", [300, 1000, 3000])
def test_audio_bands_are_evenly_spaced_in_mel(hertz):
    signal, analysis = sensing("audio", span=8000, rate_hz=8000.0)
    tone = np.sin(2 * np.pi * hertz * np.arange(2000) / 8000)
    low, wanted, high = 2595 * np.log10(1 + np.array([8000 / 512, hertz, 4000]) / 700)
    bands = features(signal, analysis, tone)[-1, -24:]
    assert bands.argmax() == round((wanted - low) / (high - low) * 25) - 1
    louder = features(signal, analysis, 10 * tone)[-1, -24:]
    assert louder.max() - bands.max() == pytest.approx(np.log(100), abs=1e-3)


def test_motion_tells_posture_and_the_sense_of_a_rotation():
    signal, analysis = sensing("motion", channels=2)
    angle = 2 * np.pi * np.arange(128) / 32
    one, other = (
        features(signal, analysis, np.column_stack([9 + np.cos(angle), sign * np.sin(angle)]))[0]
        for sign in (1, -1)
    )
    np.testing.assert_allclose(one[-6:-1], [9, 0, np.log(0.5), np.log(0.5), 0], atol=0.01)
    np.testing.assert_allclose(one[:-1], other[:-1], atol=1e-4)
    assert abs(one[-1]) > 0.9 and other[-1] == pytest.approx(-one[-1])


def test_context_stacks_the_latest_windows_oldest_first():
    signal, analysis = sensing("audio")
    x = np.random.default_rng(0).normal(size=400)
    single = features(signal, replace(analysis, context=1), x)
    ages = np.maximum(np.arange(len(single))[:, None] - [2, 1, 0], 0)
    np.testing.assert_array_equal(
        features(signal, analysis, x), single[ages].reshape(len(ages), -1)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("span", [1, 5, 50, 10**6])
@pytest.mark.parametrize("sensor", ["audio", "emg", "motion", "vibration"])
def test_silence_and_the_largest_samples_have_finite_features(sensor, span):
    signal, analysis = sensing(sensor, channels=2, span=span)
    for x in (np.zeros((analysis.window, 2)), np.resize([1e15, 3, -1e15, 3], (analysis.window, 2))):
        row = features(signal, analysis, x)
        assert row.shape == (1, analysis.features * analysis.context) and np.isfinite(row).all()


def test_frames_are_standardised_projected_and_clipped():
    mean, scale, projection = (np.float32(v) for v in ([1, 2], [2, 0.5], [[1, 0, 9], [1, 1, 0]]))
    frames = to_frames(FrontEnd(mean, scale, None, projection), np.float32([[2, 4], [0, 2]]))
    assert frames.tolist() == [[3, 1, FRAME_LIMIT], [-2, 0, -FRAME_LIMIT]]


def test_audio_needs_a_rate_and_a_sensor_must_be_known():
    with pytest.raises(EdgeSNNError, match="--rate"):
        sensing("audio", rate_hz=None)
    with pytest.raises(EdgeSNNError, match="radar"):
        sensing("radar")
