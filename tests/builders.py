"""Small models and synthetic recordings, for any test. Nothing here imports PyTorch."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.frontend import Framer, feature_config_for, to_frames
from edgesnn.model import (
    FRAME_STEP,
    Decoding,
    FrontEnd,
    Layer,
    Learning,
    Matching,
    Model,
    Network,
    Outputs,
    Readout,
    Rehearsal,
    Signal,
    square_waves,
)
from edgesnn.runtime.learning.rules import RULES
from edgesnn.streams import Recording, Recordings

NAMES = ("rest", "walk", "run", "jump", "swim")
TARGETS = ("co", "no2")
CHANNELS, RATE_HZ = 3, 50.0
NEURONS = {  # options of `random_model`
    "subtract": {},
    "zero": {"reset": "zero"},
    "current": {"current": True},
    "recurrent": {"recurrent": True},
    "all": {"reset": "zero", "current": True, "recurrent": True},
}
_SPAN = 24  # samples in the latency, or in a typical recording


def samples_of(labels, *, channels=CHANNELS, shift=0.0, seed=0):
    """[time, channels] float32. Each class has a level and a tone of its own, under noise."""
    labels = np.asarray(labels)[:, None]
    time, channel = np.arange(len(labels))[:, None], np.arange(channels)
    level = 1.5 * np.cos(2 * labels % 5 + 2.1 * channel)
    tone = 0.3 * np.sin(0.5 * (labels + 1) * time + channel)
    noise = np.random.default_rng(seed).normal(0, 0.15, tone.shape)
    return (level + tone + noise + shift).astype(np.float32)


def labelled_stream(order=(0, 1, 2), length=100, **options):
    """Samples and int32 labels: `length` samples of each class in `order`."""
    labels = np.repeat(order, length).astype(np.int32)
    return samples_of(labels, **options), labels


def regression_stream(length=300, *, targets=2, channels=CHANNELS, bias=0.0, seed=0):
    """Slow waves, and targets [time, targets] that are linear in them, around 10."""
    rng = np.random.default_rng(seed)
    phases = np.arange(length)[:, None] * np.linspace(0.03, 0.07, channels)
    x = 1.4 * np.sin(phases + rng.uniform(0, 6, channels))
    y = 10 + bias + 2 * x[:, np.arange(targets) % channels]
    return (x + rng.normal(0, 0.05, x.shape)).astype(np.float32), y.astype(np.float32)


def synthetic_recordings(
    *, classes=3, subjects=3, takes=2, length=100, channels=CHANNELS, rate_hz=RATE_HZ, seed=0
):
    """Recordings of one class each. Every subject has an offset; with 0 subjects, none is named."""
    rng, recordings = np.random.default_rng(seed), []
    for subject in [f"s{number}" for number in range(subjects)] or [None]:
        shift = rng.normal(0, 0.2, channels)
        for label in list(range(classes)) * takes:
            x, y = labelled_stream([label], length, channels=channels, shift=shift, seed=rng)
            recordings.append(Recording(x, y, subject))
    return Recordings(recordings, NAMES[:classes], rate_hz=rate_hz, marks_recordings=True)


def random_model(
    *,
    reset="subtract",
    recurrent=False,
    current=False,
    continuous=True,
    regression=False,
    sensor="generic",
    channels=CHANNELS,
    hidden=(16, 16),  # Numba compiles anew for each number of layers
    outputs=None,
    spare=1,
    rate_hz=RATE_HZ,
    seed=0,
    **learning,
):
    """An untrained model with lively neurons, which can learn `labelled_stream`.

    It has three classes, or two targets. `learning` overrides fields of `Learning`.
    """
    rng = np.random.default_rng(seed)
    ones = np.ones(channels, np.float32)
    signal = Signal(sensor, "float32", 0 * ones, ones, rate_hz)
    front_end = _front_end(signal, continuous)
    if regression:
        names = TARGETS[: outputs or 2]
        answers = Outputs(names, 0, *np.float32([[10] * len(names), [2] * len(names)]))
    else:
        answers = Outputs(NAMES[: outputs or 3], spare)

    widths = (front_end.width, *hidden)
    layers = tuple(
        _layer(rng, widths[index], neurons, answers.capacity, reset, recurrent, current, index == 0)
        for index, neurons in enumerate(hidden)
    )
    readout = Readout(
        _normal(rng, 0.1, hidden[-1], len(answers.names)),
        _normal(rng, 0.1, len(answers.names)),
        _uniform(rng, 0.2, 0.4, hidden[-1]),
    )

    frames = _SPAN // front_end.hop
    if continuous:
        latency = _SPAN / signal.samples_per_unit
        decoding = Decoding(latency, 0.5) if regression else Decoding(latency, 0.95, 8.0)
    else:
        decoding = Decoding(None, typical_frames=frames, longest_frames=2 * frames)
    steps = (*[0.002] * len(hidden), 0.02)
    settings = {"step_sizes": dict.fromkeys(RULES, steps), "readout_only_step": 0.02, "gain": 0.5}
    return Model(
        signal,
        front_end,
        Network(layers, readout),
        answers,
        decoding,
        Learning(**(settings | learning)),
        _rehearsal(signal, front_end, answers, span=4 if continuous else frames),
    )


def matching_model(*, parts=1, dimensions=8, lopsided=False, slots=12, **options):
    """`random_model` with prototypes, and so with templates and lessons that check themselves."""
    model = random_model(**options)
    rehearsal = replace(model.rehearsal, slots=slots, replays=24)
    if model.continuous:  # an example is one frame
        one_frame = {"anchors": rehearsal.anchors[:, :, -1:].copy(), "span": 1, "spacing": 1}
        rehearsal = replace(rehearsal, **one_frame, steps=4, warm_up=1)
    anchors = rehearsal.anchors
    inputs = anchors[0, 0].size // parts
    spread = anchors.std(1).mean() + 1  # within a class
    shape = (inputs, min(inputs, dimensions))
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0]
    scale = 1024 * np.sqrt(512 / directions.shape[1]) / spread
    projection = np.rint(directions * scale).astype(np.int16)
    prototypes = np.zeros((*anchors.shape[:2], parts, directions.shape[1]), np.int8)
    prototypes[...] = [Matching(projection, prototypes).embed(each) for each in anchors]
    shares = np.log(np.float32([0.8, 0.15, 0.05])) if lopsided else None
    return replace(model, rehearsal=rehearsal, matching=Matching(projection, prototypes, shares))


def write_model(folder, model=None):
    """Exports `model`, or else the default random one, as a bundle. Returns its folder."""
    from edgesnn.export import export

    return Path(export(model or random_model(), folder).folder)


def weights_of(runtime):
    """Every weight and bias as it is now, in one flat array."""
    network = runtime.arena.network(len(runtime.names))
    parts = [(each.weights, each.bias) for each in (*network.layers, network.readout)]
    parts += [(layer.recurrent,) for layer in network.layers if layer.recurrent is not None]
    return np.concatenate([array.ravel() for part in parts for array in part])


def _front_end(signal, continuous):
    analysis = feature_config_for(signal, _SPAN, continuous=continuous)
    if analysis is None:
        return FrontEnd(signal.mean, signal.spread)
    x, _ = labelled_stream(channels=signal.channels)
    features = Framer(signal, analysis).process(x).values
    return FrontEnd(features.mean(0), 1 / (features.std(0) + np.float32(1e-3)), analysis)


def _layer(rng, inputs, neurons, slots, reset, recurrent, current, first):
    return Layer(
        weights=_normal(rng, (1 if first else 1.5) / np.sqrt(inputs), inputs, neurons),
        bias=_uniform(rng, 0.0, 0.4, neurons),
        leak=_uniform(rng, 0.3, 0.8, neurons),
        threshold=_uniform(rng, 0.6, 1.2, neurons),
        b_matrix=square_waves(slots, neurons),
        input_mean=_uniform(rng, 0.1, 0.3, inputs + recurrent * neurons),
        reset=reset,
        recurrent=_normal(rng, 0.15, neurons, neurons) if recurrent else None,
        current_leak=_uniform(rng, 0.1, 0.4, neurons) if current else None,
    )


def _rehearsal(signal, front_end, outputs, span):
    count, rows = 4, 4

    def anchors_of(x):
        features = Framer(signal, front_end.analysis).process(x).values[-count * rows :]
        frames = to_frames(front_end, features).reshape(count, rows, -1)
        return np.rint(frames / FRAME_STEP).astype(np.int8)

    options = {"channels": signal.channels, "seed": 99}
    if outputs.task == "regress":
        x, y = regression_stream(targets=len(outputs.names), **options)
        streams, targets = [x], ((y[-count * rows :][rows - 1 :: rows] - 10) / 2)[None]
    else:
        length = 100 * front_end.hop
        streams = [samples_of([label] * length, **options) for label in range(len(outputs.names))]
        targets = np.zeros((len(streams), count, 0), np.float32)
    return Rehearsal(
        np.stack([anchors_of(x) for x in streams]),
        targets,
        slots=6,
        history=104,
        span=span,
        spacing=span,
        steps=8,
        warm_up=2,
        replays=90,
        replays_per_block=1,
        anchor_share=0.1,
        jitter=np.full(front_end.width, 0.1, np.float32),
    )


def _normal(rng, spread, *shape):
    return rng.normal(0, spread, shape).astype(np.float32)


def _uniform(rng, low, high, *shape):
    return rng.uniform(low, high, shape).astype(np.float32)
