"""Walks a person through a live stream class by class, then learns from it and checks the gain.

Everything is recorded before anything is learned, so that the prompts keep time on any device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.adapt import adapt
from edgesnn.jobs.opening import frozen_copy
from edgesnn.jobs.playback import evaluate
from edgesnn.model import Model
from edgesnn.runtime import Runtime
from edgesnn.runtime.inputs import class_index
from edgesnn.streams import Chunk, Stream

_REPETITIONS = {"teach": 5, "check": 2}  # of a gesture or a word
_MOST_VALUES = 2**27  # recorded in memory, as float32


class Cue(NamedTuple):
    """What the person should be doing."""

    purpose: str  # "teach", or "check" for takes that are only scored
    number: int  # of the take, from 1
    takes: int
    name: str
    recording: bool  # or else getting ready
    seconds_left: int  # 0 once the last take is over


@dataclass(frozen=True)
class _Take:
    purpose: str
    label: int
    samples: int


def calibrate(
    runtime: Runtime,
    stream: Stream,
    prompt: Callable[[Cue], object],
    classes: Sequence[str] = (),
    new_classes: Sequence[str] = (),
    seconds: float | None = None,
    pause: float = 3.0,
) -> dict[str, Any]:
    """Time is kept by the stream's samples. `seconds` is the length of a take that teaches."""
    model, rate = runtime.model, stream.rate_hz
    runtime.head.loss.require_classes("Calibration")
    if model.is_image:
        raise EdgeSNNError("Calibration records over time. Teach pictures with `edgesnn adapt`.")
    if rate is None:
        raise EdgeSNNError("A countdown needs the sample rate. Give --rate.")
    before = frozen_copy(runtime, marks_recordings=True)
    for name in new_classes:
        before.add_class(name)
    names = before.names
    labels = [class_index(name, names) for name in [*(classes or names), *new_classes]]
    takes = _schedule(model, list(dict.fromkeys(labels)), rate, seconds)
    recorded = _record(takes, _SampleReader(stream), rate, pause, names, prompt)
    if not model.continuous:
        recorded = [_most_active(samples, _typical_length(model)) for samples in recorded]

    def replay(purpose: str) -> Stream:
        chunks = (
            Chunk(samples, np.full(len(samples), take.label, np.int32), ends_recording=True)
            for take, samples in zip(takes, recorded, strict=True)
            if take.purpose == purpose
        )
        channels, dtype = stream.channels, stream.dtype
        return Stream(stream.name, chunks, channels, dtype, class_names=[*names], has_labels=True)

    scores = {"before": evaluate(before, replay("check"))}

    def require_no_loss() -> None:
        scores["after"] = evaluate(frozen_copy(runtime, marks_recordings=True), replay("check"))
        was, now = (scores[when]["accuracy"] for when in ("before", "after"))
        if now < was:
            raise EdgeSNNError(
                f"Accuracy on the last takes would fall from {was:.1%} to {now:.1%}, so nothing "
                "was saved. Calibrate again, and show each class from GO until the next countdown."
            )

    learning = adapt(
        runtime,
        replay("teach"),
        new_classes=new_classes,
        save_every_s=math.inf,
        check=require_no_loss,
    )
    return {**scores, "learning": learning, "notes": [*stream.notes, *learning["notes"]]}


def _schedule(model: Model, labels: list[int], rate: float, seconds: float | None) -> list[_Take]:
    """Rounds that teach, then rounds that check, so the check sees each class afresh."""
    if model.decoding.latency is None:
        length = seconds * rate if seconds else _typical_length(model) + 1.5 * rate  # time to react
        rounds = [(purpose, length) for purpose, n in _REPETITIONS.items() for _ in range(n)]
    else:
        latency = model.decoding.latency * model.signal.samples_per_unit
        length = seconds * rate if seconds else max(5 * rate, 3 * latency)
        rounds = [("teach", length), ("check", max(length / 2, min(length, 1.5 * latency)))]
    if not len(labels) * sum(n for _, n in rounds) * model.signal.channels <= _MOST_VALUES:
        raise EdgeSNNError("The takes would not fit in memory. Give fewer --seconds or --classes.")
    return [_Take(purpose, label, math.ceil(n)) for purpose, n in rounds for label in labels]


def _record(
    takes: list[_Take],
    reader: _SampleReader,
    rate: float,
    pause: float,
    names: Sequence[str],
    prompt: Callable[[Cue], object],
) -> list[np.ndarray]:
    recorded = []
    for number, take in enumerate(takes, 1):
        parts: list[np.ndarray] = []
        for recording, left in ((False, round(pause * rate)), (True, take.samples)):
            while left:
                seconds = math.ceil(left / rate)
                prompt(Cue(take.purpose, number, len(takes), names[take.label], recording, seconds))
                count = max(1, left - round((seconds - 1) * rate))
                parts += [part for part in reader.read(count) if recording]
                left -= count
        recorded.append(np.concatenate(parts))
    prompt(Cue(take.purpose, number, len(takes), names[take.label], False, 0))
    return recorded


class _SampleReader:
    """Hands out a stream's samples by count."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._rest = stream, np.empty(0, np.float32)

    def read(self, count: int) -> Iterator[np.ndarray]:
        while count:
            if not len(self._rest):
                if (chunk := next(self._stream.chunks, None)) is None:
                    raise EdgeSNNError(
                        f"{self._stream.name}: ended before the last take, so nothing was learned."
                    )
                self._rest = chunk.samples
            part, self._rest = self._rest[:count], self._rest[count:]
            count -= len(part)
            yield part


def _typical_length(model: Model) -> int:
    """Samples in a training recording."""
    return model.front_end.window + (model.decoding.typical_frames - 1) * model.front_end.hop


def _most_active(samples: np.ndarray, length: int) -> np.ndarray:
    """The stretch that holds the gesture or the word: the one furthest from rest."""
    if len(samples) <= length:
        return samples
    values = np.nan_to_num(samples).astype(np.float64)
    energy = np.square(values - np.median(values, 0)).sum(1)
    totals = np.append(0, energy.cumsum())
    start = int(np.argmax(totals[length:] - totals[:-length]))
    return samples[start : start + length]
