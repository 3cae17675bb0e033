import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesnn.jobs.demo import DATA
from edgesnn.jobs.scale import misfit
from edgesnn.model import Signal
from edgesnn.model.bundle import read_bundle

WATCH = read_bundle(DATA / "model").model.signal
WRIST = np.fromfile(DATA / "test.bin", "<i2").reshape(-1, 6)
ACCELEROMETER = np.arange(6) < 3


def signal(sensor, dtype, mean, spread, names=None):
    return Signal(sensor, dtype, np.float32(mean), np.float32(spread), None, names)


@given(st.integers(0, len(WRIST) - 75), st.integers(0, 99))
def test_a_wrist_fits_however_it_is_turned_but_not_in_other_units(start, seed):
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    samples = (WRIST[start : start + 75].reshape(-1, 3) @ turn).reshape(-1, 6)
    assert misfit(samples, WATCH, "int16") is None
    for factor in (9.81, 1 / 9.81):
        converted = samples * np.where(ACCELEROMETER, factor, 1)
        assert "channels 1 to 3" in misfit(converted, WATCH, "float32")


def test_rest_fits_a_model_of_gestures_that_all_turn_one_way():
    names = ("gX", "gY", "gZ", "aX", "aY", "aZ")
    gestures = signal("motion", "float32", [90, 0, 0, 0, 0, 0.7], [99, 50, 50, 1, 1, 1], names)
    assert misfit(np.tile([0.3, -0.2, 0.1, 0, 1, 0], (50, 1)), gestures, "float32") is None


@pytest.mark.parametrize("size", [0, 0.7, 30, 2000, 7000])
def test_silence_and_shouting_fit_a_model_of_speech(size):
    sound = np.random.default_rng(0).normal(0, size, (400, 1)).round()
    assert misfit(sound, signal("audio", "int16", [0], [2000]), "int16") is None


def test_a_microphone_may_pop_as_it_starts():
    pop = np.linspace(32767, 15000, 1024).round()[:, None]
    assert misfit(pop, signal("audio", "int16", [0], [200]), "int16") is None


@pytest.mark.parametrize(
    ("stored", "read_as", "factor"),
    [("i2", "f4", 1), ("i2", "i4", 1), ("f4", "i2", 1), ("f4", "f4", 1 / 32768)],
)
def test_another_number_type_is_named(stored, read_as, factor):
    sound = (np.random.default_rng(0).normal(0, 2000, 400) * factor).astype(stored)
    with np.errstate(invalid="ignore"):
        read = sound.view(read_as).astype(np.float32)[:, None]
    assert misfit(read, signal("audio", "int16", [0], [2000]), np.dtype(read_as).name)


def test_a_glitch_or_a_missing_channel_is_no_change_of_scale():
    samples = WRIST[:75].astype(np.float32)
    samples[3] = 1e9
    assert misfit(samples, WATCH, "float32") is None
    samples[:, :3] = np.nan
    assert misfit(samples, WATCH, "float32") is None
