"""The forward pass and the decisions, against traces computed by hand or by transcription."""

from dataclasses import replace

import numpy as np
import pytest
import transcription
from builders import NEURONS, labelled_stream, random_model

from edgesnn import Decisions, Runtime
from edgesnn.model import Decoding


def showing_scores(model):
    """A regression that answers with its raw scores."""
    outputs = replace(model.outputs, mean=0 * model.outputs.mean, spread=model.outputs.spread / 2)
    return replace(model, outputs=outputs, decoding=Decoding(model.decoding.latency))


def spike_steps(engine, drive, *, leak, reset="subtract", current_leak=None):
    """When a neuron with a threshold of 1 fires under a constant drive."""
    model = showing_scores(random_model(regression=True))
    first, second = model.network.layers
    ones, relay = np.ones(16, np.float32), np.eye(16, dtype=np.float32)
    first = replace(
        first,
        weights=0 * first.weights,
        bias=drive * ones,
        leak=leak * ones,
        threshold=ones,
        reset=reset,
        current_leak=current_leak and current_leak * ones,
    )
    second = replace(second, weights=2 * relay, bias=0 * ones, leak=0 * ones, threshold=ones)
    readout = replace(model.network.readout, weights=relay[:, :2].copy(), bias=0 * ones[:2])
    model = replace(model, network=replace(model.network, layers=(first, second), readout=readout))
    values = Runtime(model, engine=engine).process(np.zeros((10, 3))).values
    return np.flatnonzero(values[:, 0]).tolist()


@pytest.mark.parametrize(
    ("neuron", "steps"),
    [
        ({"drive": 0.25, "leak": 1}, [4, 8]),  # .25 .5 .75 1 1.25: u = 1 does not fire
        ({"drive": 0.25, "leak": 1, "reset": "zero"}, [4, 9]),
        ({"drive": 0.75, "leak": 1}, [1, 2, 4, 5, 6, 8, 9]),  # .75 1.5 1.25 1 1.75 1.5 1.25 1
        ({"drive": 0.625, "leak": 0.5, "reset": "zero"}, [2, 5, 8]),  # .625 .9375 1.09
        ({"drive": 0.875, "leak": 0.5}, [1, 2, 4, 5, 7, 8]),  # .875 1.31 1.03 .89 1.32 1.04
        ({"drive": 0.5, "leak": 0.5}, []),  # approaches 1 from below
        ({"drive": 1.0, "leak": 0}, []),
        ({"drive": 0.55, "leak": 0, "current_leak": 0.5}, [3, 4, 5, 6, 7, 8, 9]),  # .55 .83 .96
    ],
)
def test_spikes_fall_on_the_steps_computed_by_hand(engine, neuron, steps):
    assert spike_steps(engine, **neuron) == steps


@pytest.mark.parametrize("neuron", NEURONS)
def test_scores_follow_the_equations(engine, neuron):
    model = showing_scores(random_model(**NEURONS[neuron], regression=True))
    x, _ = labelled_stream(length=50)
    wanted, spikes = transcription.forward(model.network, x)
    assert all(0.05 < layer.mean() < 0.8 for layer in spikes)
    np.testing.assert_allclose(Runtime(model, engine=engine).process(x).values, wanted, atol=1e-5)


def test_a_continuous_model_decides_on_bounded_evidence(engine):
    model = replace(random_model(), decoding=Decoding(1.0, 0.9, 0.7, frozen_confidence=(2.0, -1.0)))
    x, _ = labelled_stream(length=40)
    evidence = [np.zeros(3)]
    for scores in transcription.forward(model.network, x)[0]:
        evidence.append(0.9 * np.maximum(evidence[-1] - evidence[-1].max(), -0.7) + scores)
    margins = np.diff(np.sort(evidence[1:]))[:, -1]
    decisions = Runtime(model, engine=engine).process(x)
    assert decisions.sample.tolist() == list(range(len(x)))
    np.testing.assert_array_equal(decisions.label, np.argmax(evidence[1:], 1))
    np.testing.assert_allclose(decisions.confidence, 1 / (1 + np.exp(1 - 2 * margins)), atol=1e-5)


def test_each_recording_is_judged_from_rest_on_its_mean_scores(engine):
    model = random_model(continuous=False, **NEURONS["all"])
    runtime = Runtime(model, engine=engine, marks_recordings=True)
    for label, length in enumerate([24, 1, 130]):
        x, _ = labelled_stream([label], length)
        mean = transcription.forward(model.network, x)[0].mean(0)
        assert len(runtime.process(x)) == 0
        decisions = runtime.end_recording()
        assert decisions.sample.tolist() == [runtime.samples - 1]
        assert decisions.label.tolist() == [mean.argmax()]
        np.testing.assert_allclose(decisions.margin, np.diff(np.sort(mean))[-1], atol=1e-5)
    assert len(runtime.end_recording()) == 0


@pytest.mark.parametrize(("marked", "first"), [(False, 23), (None, 53)])
def test_without_marks_a_window_as_long_as_a_recording_slides(marked, first):
    model = random_model(continuous=False)
    x, _ = labelled_stream()
    scores = transcription.forward(model.network, x)[0]
    runtime = Runtime(model, engine="numpy", marks_recordings=marked)
    decisions = Decisions.join([runtime.process(part) for part in np.array_split(x, 17)])
    assert decisions.sample.tolist() == list(range(first, len(x), 6))
    means = np.array([scores[end - 23 : end + 1].mean(0) for end in decisions.sample])
    np.testing.assert_array_equal(decisions.label, means.argmax(1))
