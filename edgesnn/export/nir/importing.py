"""Imports a NIR graph as a model. Options and samples supply what the graph does not record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.export.nir.fitting import fit_to_samples, fit_without_samples
from edgesnn.export.nir.network import Converter, Reset, input_shape
from edgesnn.export.nir.reading import error_prefix, read_graph
from edgesnn.export.nir.samples import blank_samples, largest_value, match_samples, read_samples
from edgesnn.model import FRAME_LIMIT, Decoding, Encoder, FrontEnd, Model, Outputs
from edgesnn.streams import ReadOptions, Recordings
from edgesnn.training.data.dataset import Timing
from edgesnn.training.data.preparation import prepare
from edgesnn.training.losses import loss_for

SENSORS = ("generic", "events", "image")
_HEADROOM = 4  # over the samples' largest value
_USUAL_STEPS = 100


@dataclass(frozen=True)
class ImportOptions:
    dt: float  # of one step, in the graph's unit of time
    reset: Reset | None = None
    outputs: Literal["classes", "values"] | None = None  # by default, classes if there are several
    names: tuple[str, ...] | None = None  # of the outputs, in the graph's order
    time_steps: int | None = None  # of a recording, or for which a picture is shown
    latency: float | None = None
    input_scale: float = 1.0  # from the samples' units to the graph's
    largest_input: float | None = None  # in the samples' units
    spare_classes: int = 2

    def __post_init__(self) -> None:
        for flag in ("dt", "time_steps", "input_scale", "largest_input"):
            if (value := getattr(self, flag)) is not None and not 1e-30 < value < 1e30:
                raise EdgeSNNError(f"--{flag.replace('_', '-')} must be positive, not {value}.")
        check_choice("reset", self.reset or "zero", get_args(Reset))
        check_choice("outputs", self.outputs or "classes", ("classes", "values"))


@dataclass(frozen=True)
class Imported:
    model: Model
    accuracy: float | None  # of the unadapted network, on the samples' classes
    notes: tuple[str, ...] = ()  # from reading the samples

    @property
    def largest_input(self) -> float:
        return FRAME_LIMIT / float(self.model.front_end.scale[0])


def import_nir(
    source: str | Path | nir.NIRGraph,
    options: ImportOptions,
    samples: Recordings | Sequence[str | Path] = (),
    reading: ReadOptions | None = None,
) -> Imported:
    """`samples` are labelled, and in the graph's own layout. They decide how it adapts.

    `reading` says how to read their files. Its `sensor` and `rate_hz` apply without them too.
    """
    reading = reading or ReadOptions()
    source = Path(source) if isinstance(source, str) else source
    if isinstance(source, Path) and not source.is_file():
        raise EdgeSNNError(f"{source}: not found.")
    name = source if isinstance(source, Path) else "The graph"
    with error_prefix(name):
        graph = read_graph(source)
        shape = input_shape(graph)
    data = read_samples(samples, reading, shape)
    sensor = reading.sensor or (data and data.sensor) or "generic"
    check_choice("sensor", sensor, SENSORS)
    if sensor == "image" and options.time_steps is None:
        raise EdgeSNNError("Say with --time-steps for how many steps the network sees a picture.")
    if sensor == "events" and not (data or reading.rate_hz):
        raise EdgeSNNError(
            "Say with --rate how many frames of events a second the network was trained on: "
            "1000 for frames of 1 ms."
        )
    scale = _frame_scale(options, data)
    with error_prefix(name):
        converter = Converter(graph, options.dt, options.reset, scale / options.input_scale)
        converted = converter.convert()

    loss = loss_for(_outputs(converted.network.widths[-1], options, data))
    lengths = [len(each.samples) for each in data.recordings] if data else []
    steps = options.time_steps or min([_USUAL_STEPS, *filter(None, lengths)])
    if data:
        data = match_samples(data, shape, loss, options.names)
    length = 1 if sensor == "image" else steps
    given = data or blank_samples(shape, loss, options.names, length, reading)
    ones = np.ones(math.prod(shape), np.float32)
    encoder = Encoder(steps=steps if sensor == "image" else 1)
    front_end = FrontEnd(0 * ones, scale * ones, None, None, converted.planes, encoder, clips=False)
    # Without a timing, the samples and the latency decide, as in training.
    continuous = converted.output_leak is not None or (loss.per_step and not data)
    is_fixed = continuous and sensor != "image" and options.latency is None
    timing = Timing(True, length) if is_fixed else None
    dataset = prepare(
        given, sensor, options.latency, options.spare_classes, timing=timing, front_end=front_end
    )
    network, dataset = loss.match_output_units(converted.network, dataset)
    converted = replace(converted, network=network)
    if data:
        model, accuracy = fit_to_samples(converted, dataset)
    else:
        model, accuracy = fit_without_samples(converted, dataset), None
    with error_prefix(name):
        decoding = _graph_decoding(model, converted.output_leak)
    return Imported(replace(model, decoding=decoding), accuracy, given.notes)


def _outputs(count: int, options: ImportOptions, data: Recordings | None) -> Outputs:
    """What the graph's outputs are. The names and statistics are placeholders."""
    default = "values" if (data.target_names if data else count == 1) else "classes"
    names, ones = tuple(map(str, range(count))), np.ones(count, np.float32)
    is_classes = (options.outputs or default) == "classes"
    return Outputs(names) if is_classes else Outputs(names, 0, 0 * ones, ones)


def _frame_scale(options: ImportOptions, data: Recordings | None) -> float:
    """Scales inputs into a frame's range, by a power of two so that products stay exact."""
    largest = options.largest_input or (data and _HEADROOM * largest_value(data)) or FRAME_LIMIT
    return 2.0 ** math.floor(math.log2(FRAME_LIMIT / largest))


def _graph_decoding(model: Model, leak: float | None) -> Decoding:
    """`leak` is that of the integrator at the graph's output, if it has one."""
    if model.is_image and leak is not None:  # each step's weight in the integrator's mean
        weights = np.cumsum(leak ** np.arange(model.front_end.encoder.steps))[::-1]
        return replace(model.decoding, step_weights=tuple(weights.tolist()))
    return loss_for(model.outputs).imported_decoding(model.decoding, leak)
