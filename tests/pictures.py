"""Small convolutional models and synthetic pictures, for any test. Nothing here imports PyTorch."""

import math

import numpy as np
from builders import NAMES

from edgesnn.frontend import encode
from edgesnn.model import (
    FRAME_STEP,
    Convolution,
    Decoding,
    Encoder,
    FrontEnd,
    Layer,
    Learning,
    Model,
    Network,
    Outputs,
    Readout,
    Rehearsal,
    Signal,
)
from edgesnn.runtime.learning.rules import RULES

GRID, COLOURS, CLASSES, STEPS = (8, 10), 2, 3, 4
_SAME = {"kernel": (3, 3), "padding": (1, 1)}
STACKS = {  # each layer's channels, and its convolution's options (None: dense), and "residual"
    "plain": [(8, _SAME | {"b_pool": (4, 5)}), (16, None)],
    "strided": [(5, {"kernel": (3, 2), "stride": (2, 1), "padding": (0, 1)}), (9, _SAME)],
    "pooled": [(8, _SAME | {"pool": (2, 2)}), (40, _SAME | {"pool": (2, 2), "pooling": "max"})],
    "line": [(8, {"kernel": (1, 5), "stride": (1, 2), "pool": (1, 3), "b_pool": (1, 4)})],
    "wide": [(72, _SAME | {"stride": (2, 2)}), (96, _SAME), (96, _SAME | {"b_pool": (2, 2)})],
    "residual": [
        (4, _SAME),
        (8, _SAME | {"stride": (2, 2)}),
        (8, _SAME, "residual"),
        (8, _SAME),
        (8, _SAME | {"pool": (4, 5)}, "residual"),
        (8, None),
        (12, None, "residual"),
    ],
}


def pictures_of(labels, *, seed=0):
    """[pictures, rows, columns, colours] float32 in [0, 1): stripes, by class, under noise."""
    labels = np.asarray(labels)[:, None, None, None]
    row, column, colour = np.indices((*GRID, COLOURS))
    phase = np.choose(labels % 3, [row, column, row + column]) + colour
    noise = np.random.default_rng(seed).uniform(0, 0.3, phase.shape)
    return (0.65 * (phase % 4 < 2) + noise).astype(np.float32)


def picture_model(stack="plain", *, encoder="direct", step_weights=(), seed=0, **learning):
    """An untrained model with lively neurons, which can learn `pictures_of`."""
    rng, width = np.random.default_rng(seed), math.prod(GRID) * COLOURS
    grid, channels, layers = (1, math.prod(GRID)) if stack == "line" else GRID, COLOURS, []
    for size, options, *residual in STACKS[stack]:
        convolution = options and Convolution(grid, **options)
        inputs = channels if convolution else math.prod(grid) * channels
        layers.append(_layer(rng, inputs, size, convolution, bool(residual)))
        grid, channels = layers[-1].geometry.output_grid, size
    features = layers[-1].outputs
    readout = Readout(
        np.float32(rng.normal(0, 0.1, (features, CLASSES))),
        np.float32(rng.normal(0, 0.1, CLASSES)),
        np.full(features, 0.2, np.float32),
    )
    ones, coder = np.ones(width, np.float32), Encoder(encoder, STEPS)
    examples = pictures_of(np.arange(CLASSES).repeat(2), seed=99).reshape(-1, width)
    anchors = np.rint(encode(coder, examples) / FRAME_STEP).astype(np.int8)
    steps = (*(0.002 / layer.geometry.sites for layer in layers), 0.3 / features)
    settings = {"step_sizes": dict.fromkeys(RULES, steps), "readout_only_step": steps[-1]}
    return Model(
        Signal("image", "float32", 0.5 * ones, 0.3 * ones, shape=(*GRID, COLOURS)),
        FrontEnd(0 * ones, ones, encoder=coder),
        Network(tuple(layers), readout),
        Outputs(NAMES[:CLASSES], 1),
        Decoding(None, typical_frames=STEPS, longest_frames=STEPS, step_weights=step_weights),
        Learning(**(settings | {"gain": 0.3, "smoothing": STEPS} | learning)),
        Rehearsal(
            anchors.reshape(CLASSES, 2, STEPS, width),
            np.zeros((CLASSES, 2, 0), np.float32),
            slots=4,
            history=4 * STEPS,
            span=STEPS,
            spacing=STEPS,
            steps=STEPS,
            warm_up=0,
            replays=60,
            replays_per_block=1,
            anchor_share=0.1,
            jitter=0 * ones,
        ),
    )


def _layer(rng, input_channels, channels, convolution, residual):
    taps = convolution.taps if convolution else 1
    b_sites = math.prod(convolution.b_grid) if convolution else 1
    fan_in = taps * input_channels
    return Layer(
        weights=np.float32(rng.normal(0, 1.5 / math.sqrt(fan_in), (fan_in, channels))),
        bias=np.float32(rng.uniform(0, 0.4, channels)),
        leak=np.float32(rng.uniform(0.3, 0.8, channels)),
        threshold=np.float32(rng.uniform(0.6, 1.2, channels)),
        b_matrix=rng.choice(np.int8([-1, 1]), (CLASSES + 1, b_sites * channels)),
        input_mean=np.tile(np.float32(rng.uniform(0.1, 0.3, input_channels)), taps),
        reset="zero" if residual else "subtract",
        convolution=convolution,
        residual=residual,
    )
