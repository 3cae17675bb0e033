"""A NIR graph as a whole model: its network, and what the graph does not say about its use."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.export.nir.fitting import fitted_to_samples, without_samples
from edgesnn.export.nir.network import Converted, Reset, convert, input_shape
from edgesnn.export.nir.reading import read_graph
from edgesnn.export.nir.samples import blank_samples, largest_value, matched_samples, read_samples
from edgesnn.model import FRAME_LIMIT, Encoder, FrontEnd, Model, Network, Readout
from edgesnn.streams import ReadOptions, Recordings
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.data.preparation import prepare
from edgesnn.training.data.timing import Timing

SENSORS = ("generic", "events", "image")
_HEADROOM = 4  # over the samples' largest value
_USUAL_STEPS = 100
_UNBOUNDED = 1e6  # evidence that no score reaches, and that int32 still holds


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
                raise EdgeSNNError(f"--{flag.replace('_', '-')} must be positive, unlike {value}.")
        check_choice("reset", self.reset or "zero", get_args(Reset))
        check_choice("outputs", self.outputs or "classes", ("classes", "values"))


@dataclass(frozen=True)
class Imported:
    model: Model
    accuracy: float | None  # of the network as it came, on the samples' classes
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

    `reading` says how to read their files. Its `sensor` and `rate_hz` count without them, too.
    """
    reading = reading or ReadOptions()
    source = Path(source) if isinstance(source, str) else source
    if isinstance(source, Path) and not source.is_file():
        raise EdgeSNNError(f"{source}: not found.")
    with _about(source):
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
    with _about(source):
        converted = convert(graph, options.dt, options.reset, scale / options.input_scale)

    count = converted.network.widths[-1]
    values = options.outputs == "values" if options.outputs else _has_values(count, data)
    lengths = [len(each.samples) for each in data.recordings] if data else []
    steps = options.time_steps or min([_USUAL_STEPS, *filter(None, lengths)])
    if data:
        data = matched_samples(data, shape, count, options.names, values)
    length = 1 if sensor == "image" else steps
    given = data or blank_samples(shape, count, options.names, values, length, reading)
    ones = np.ones(math.prod(shape), np.float32)
    encoder = Encoder(steps=steps if sensor == "image" else 1)
    front_end = FrontEnd(0 * ones, scale * ones, None, None, converted.planes, encoder, clips=False)
    timing = _timing(converted, options, sensor, length, streams=values and not data)
    dataset = prepare(
        given, sensor, options.latency, options.spare_classes, timing=timing, front_end=front_end
    )
    if values:
        converted, dataset = _in_exact_units(converted, dataset)
    if data:
        model, accuracy = fitted_to_samples(converted, dataset)
    else:
        model, accuracy = without_samples(converted, dataset), None
    with _about(source):
        model = _deciding_as_the_graph(model, converted.output_leak)
    return Imported(model, accuracy, given.notes)


@contextlib.contextmanager
def _about(source: Path | nir.NIRGraph) -> Iterator[None]:
    try:
        yield
    except EdgeSNNError as error:
        name = source if isinstance(source, Path) else "The graph"
        raise EdgeSNNError(f"{name}: {error}") from error


def _has_values(outputs: int, data: Recordings | None) -> bool:
    return bool(data.target_names) if data else outputs == 1


def _frame_scale(options: ImportOptions, data: Recordings | None) -> float:
    """A power of two, which changes no bit of a product, that brings the inputs into frames."""
    largest = options.largest_input or (data and _HEADROOM * largest_value(data)) or FRAME_LIMIT
    return 2.0 ** math.floor(math.log2(FRAME_LIMIT / largest))


def _timing(
    converted: Converted, options: ImportOptions, sensor: str, length: int, *, streams: bool
) -> Timing | None:
    """None leaves the choice to the samples and the latency, as in training."""
    has_memory = converted.output_leak is not None
    if sensor == "image" or options.latency is not None or not (streams or has_memory):
        return None
    return Timing(True, length)


def _in_exact_units(converted: Converted, dataset: Dataset) -> tuple[Converted, Dataset]:
    """Targets are standardised only by a power of two, so outputs keep the graph's own bits."""
    outputs, network = dataset.outputs, converted.network
    assert outputs.mean is not None and outputs.spread is not None
    spread = 2 ** np.rint(np.log2(outputs.spread))
    labels = (dataset.labels * outputs.spread + outputs.mean) / spread
    parts = {
        owner: replace(part, weights=part.weights / spread, bias=part.bias / spread)
        for owner, part in network.parts.items()
        if isinstance(part, Readout)
    }
    return (
        replace(converted, network=Network.from_parts(network.parts | parts)),
        replace(dataset, outputs=replace(outputs, mean=0 * spread, spread=spread), labels=labels),
    )


def _deciding_as_the_graph(model: Model, leak: float | None) -> Model:
    """Values are not smoothed, and evidence is the potential of an integrator at the output."""
    decoding, steps = model.decoding, model.front_end.encoder.steps
    if leak is None:
        decoding = replace(decoding, decay=0.0) if model.outputs.regression else decoding
    elif model.is_image:  # the potential's mean over the steps, as each step's scores add to it
        weights = np.cumsum(leak ** np.arange(steps))[::-1]
        decoding = replace(decoding, step_weights=tuple(weights.tolist()))
    elif model.outputs.regression:
        raise EdgeSNNError(
            "It ends in an LI or I node. edgesnn decides between classes on such potentials, but "
            "cannot give them as values. Export the graph without that node."
        )
    else:
        decoding = replace(decoding, decay=leak, bound=_UNBOUNDED)
    return replace(model, decoding=decoding)
