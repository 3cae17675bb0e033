"""Compiled loops trust a model's shapes, so an inconsistent one must not come to exist."""

from dataclasses import replace

import numpy as np
import pytest
from builders import random_model

from edgesnn import EdgeSNNError
from edgesnn.model import square_waves

MODEL = random_model()
LAYER = MODEL.network.layers[0]


@pytest.mark.parametrize(
    ("part", "change"),
    [
        (LAYER, {"bias": LAYER.bias[1:]}),
        (LAYER, {"leak": LAYER.leak + 1}),
        (LAYER, {"threshold": LAYER.threshold * np.float32("inf")}),
        (LAYER, {"recurrent": np.zeros((16, 16), np.float32)}),  # with no input mean for it
        (LAYER, {"reset": "soft"}),
        (MODEL.network, {"layers": ()}),
        (MODEL.network, {"layers": (LAYER, LAYER)}),
        (MODEL.outputs, {"names": ("a", "a", "b")}),
        (MODEL.learning, {"block": 0}),
        (MODEL.learning, {"lambda_pre": 1.0}),
        (MODEL.rehearsal, {"warm_up": MODEL.rehearsal.steps}),
        (MODEL, {"signal": random_model(channels=4).signal}),
        (MODEL, {"outputs": replace(MODEL.outputs, spare=2)}),
        (MODEL, {"network": random_model(hidden=(16,)).network}),
        (MODEL, {"rehearsal": replace(MODEL.rehearsal, history=5)}),
    ],
)
def test_an_inconsistent_model_is_refused(part, change):
    with pytest.raises(EdgeSNNError, match="not valid"):
        replace(part, **change)


@pytest.mark.parametrize("neurons", [2, 16, 128])
def test_square_waves_are_orthogonal_and_balanced(neurons):
    waves = square_waves(neurons - 1, neurons).astype(int)
    np.testing.assert_array_equal(waves @ waves.T, neurons * np.eye(neurons - 1))
    assert not waves.sum(1).any()


@pytest.mark.parametrize("neurons", [3, 11, 100])
def test_square_waves_of_any_width_differ(neurons):
    assert len(np.unique(square_waves(neurons - 1, neurons), axis=0)) == neurons - 1
    with pytest.raises(EdgeSNNError, match="--hidden"):
        square_waves(neurons, neurons)
