"""Recordings as labelled frames, made by the same front end that the device will run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgesnn.frontend import Framer, Frames, LabelAligner, encode, is_labelled, to_frames
from edgesnn.model import FeatureConfig, FrontEnd, Model, Outputs, Signal
from edgesnn.runtime.inputs import as_labels
from edgesnn.runtime.learning.replay_buffer import row_frame
from edgesnn.streams import Recording
from edgesnn.training.data.front_end import SPATIAL_SENSORS, group_means, residuals
from edgesnn.training.losses import Loss, loss_for

_CHUNK = 1 << 14  # samples framed at once
_RIDGE = 3e-3
_SHORTEST_CROP, _LONGEST_CROP = 6, 192  # frames


@dataclass(frozen=True)
class Timing:
    continuous: bool  # whether the model decides at every frame, rather than once a recording
    span: int  # samples in the latency, or else in a typical recording


@dataclass(frozen=True, eq=False)
class Dataset:
    signal: Signal
    front_end: FrontEnd
    outputs: Outputs
    timing: Timing
    frames: np.ndarray  # [frames, width], of all recordings end to end, before the encoder
    labels: np.ndarray  # [frames] with -1 for none, or [frames, targets] standardised with NaN
    starts: np.ndarray  # [frames]: the first frame of each one's recording
    subjects: np.ndarray  # [frames]: the number of each one's person
    recorded: int  # the first frames. The rest are copies, as if the sensor were worn otherwise
    within_spread: np.ndarray  # [width]: of frames of one person and class

    @cached_property
    def loss(self) -> Loss:
        return loss_for(self.outputs)

    @cached_property
    def groups(self) -> np.ndarray:
        return self.loss.groups_of(self.labels)

    @property
    def pairs(self) -> np.ndarray:
        """[frames]: a number for each person's group, where the frame has a label."""
        return self.subjects * len(self.ends) + self.groups

    @cached_property
    def ends(self) -> tuple[np.ndarray, ...]:
        """For each group, the frames at which an example may end."""
        may_end = is_labelled(self.labels)
        if not self.timing.continuous:
            may_end &= np.diff(self.starts, append=-1) != 0
        groups = range(len(self.loss.group_names(self.outputs.names)))
        return tuple(np.flatnonzero(may_end & (self.groups == index)) for index in groups)

    @property
    def counts(self) -> np.ndarray:
        """[groups]: how many examples were recorded."""
        return np.array([np.searchsorted(at, self.recorded) for at in self.ends])

    @cached_property
    def deviations(self) -> np.ndarray:
        """[pairs, width]: how each person's class differs from the average."""
        if self.spatial:  # these are augmented by shifts, and not with noise
            return np.zeros((1, self.front_end.width), np.float32)
        usable = is_labelled(self.labels)
        present, pairs = np.unique(self.pairs[usable], return_inverse=True)
        return residuals(group_means(self.frames[usable], pairs), present % len(self.ends))

    @property
    def targets(self) -> np.ndarray:
        """[frames, targets]. Class labels have none."""
        return self.labels.reshape(len(self.labels), -1)[:, : self.loss.targets]

    @property
    def spatial(self) -> bool:
        return self.signal.sensor in SPATIAL_SENSORS

    @property
    def is_image(self) -> bool:
        return self.signal.sensor == "image"

    @property
    def examples(self) -> float:
        """In an epoch: the labelled recordings, or as many crops as cover the labelled frames."""
        return self.counts.sum() / (self.crop_frames if self.timing.continuous else 1)

    @property
    def time_steps(self) -> int:
        """In a batch."""
        return self.crop_frames * self.front_end.encoder.steps

    @property
    def lengths(self) -> np.ndarray:
        """Frames in each recording."""
        return np.unique(self.starts, return_counts=True)[1]

    @cached_property
    def longest_frames(self) -> int:
        """Of a recording that gets one decision. An example is cut from the end of a longer one."""
        return math.ceil(1.5 * np.percentile(self.lengths, 99))

    @property
    def latency_frames(self) -> int:
        """The frames within a continuous model's latency whose windows lie wholly inside it."""
        reach = self.front_end.analysis.reach if self.front_end.analysis else 1
        return max(1, (self.timing.span - reach) // self.front_end.hop + 1)

    @cached_property
    def crop_frames(self) -> int:
        if self.timing.continuous:
            return int(np.clip(self.latency_frames, _SHORTEST_CROP, _LONGEST_CROP))
        return int(min(np.ceil(np.percentile(self.lengths, 95)), _LONGEST_CROP))

    @cached_property
    def linear_fit(self) -> tuple[np.ndarray, float]:
        """A ridge regression's weights [width, targets], and the share of variance explained."""
        weights, residuals = [], []
        for target in self.targets.T:
            x, y = self.frames[~np.isnan(target)], target[~np.isnan(target)]
            ridge = (1 + _RIDGE * len(x)) * np.eye(x.shape[1])
            weights.append(np.linalg.solve(x.T @ x + ridge, x.T @ y))
            residuals.append(np.var(y - x @ weights[-1]) if len(y) else 1)
        return np.array(weights, np.float32).T, max(0.0, 1 - float(np.mean(residuals)))

    def batch(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Crops with every class equally likely: frames [time, size, width] and their labels.

        Steps that a loss should skip, such as padding, have no label.
        """
        frames, labels = self.encoded(*self.crops(self.choose_examples(size, rng), rng))
        return frames.repeat(len(labels) // len(frames), 0), labels

    def choose_examples(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """[size]: the last frames of examples, with every class equally likely."""
        counts = np.array([len(at) for at in self.ends])
        groups = rng.integers(len(counts), size=size)
        places = rng.integers(counts[groups]).tolist()
        return np.array([self.ends[group][at] for group, at in zip(groups, places, strict=True)])

    def crops(self, lasts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A batch of the examples that end at `lasts`, before the encoder."""
        length, firsts = self.crop_frames, self.starts[lasts]
        steps = np.arange(length)[:, None]
        if self.timing.continuous:
            at = lasts - length + 1 + steps
            skipped = (at < firsts) | (steps < length // 4)  # neurons need time to settle
        else:
            slack = np.maximum(lasts - firsts + 1 - length, 0)
            at = firsts + rng.integers(slack + 1) + steps
            skipped = at > lasts
        at = np.clip(at, firsts, lasts)
        labels = self.labels[at]
        labels[skipped | (self.groups[at] != self.groups[lasts])] = self.loss.no_label
        return self.frames[at], labels

    def cut(self, lasts: np.ndarray, span: int, rows: int) -> np.ndarray:
        """Examples [lasts, rows, width] before the encoder, as the runtime cuts them."""
        longest = span if self.timing.continuous else self.longest_frames
        firsts = np.maximum(self.starts[lasts], lasts + 1 - longest)
        lengths = (lasts - firsts + 1)[:, None]
        return self.frames[firsts[:, None] + row_frame(np.arange(rows), rows, lengths)]

    def encoded(self, crops: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Applies the encoder. A picture that is the same at every step is stored only once."""
        encoder, (time, size, width) = self.front_end.encoder, crops.shape
        if encoder.spikes and encoder.steps > 1:
            crops = encode(encoder, crops[0]).reshape(size, -1, width).swapaxes(0, 1).copy()
        elif encoder.spikes:
            crops = encode(encoder, crops.reshape(time, -1)).reshape(crops.shape)
        return crops, labels.repeat(encoder.steps, 0)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """`Dataset.starts`, for recordings with these numbers of frames."""
    return np.repeat(lengths.cumsum() - lengths, lengths)


def frames_of(model: Model, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """A recording as a finished model's network sees it: frames [time, width], and their labels."""
    front_end, each_frame = model.front_end, model.continuous or model.is_image
    features, labels = labelled_features(
        recording, model.signal, front_end.analysis, loss_for(model.outputs), each_frame
    )
    frames = encode(front_end.encoder, to_frames(front_end, features))
    return frames, labels.repeat(front_end.encoder.steps, 0)


def labelled_features(
    recording: Recording, signal: Signal, config: FeatureConfig | None, loss: Loss, each_frame: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A recording's features, and their labels."""
    framer, none = Framer(signal, config), loss.no_label
    samples = np.asarray(recording.samples, np.float32)
    parts = [framer.process(samples[at : at + _CHUNK]) for at in range(0, len(samples), _CHUNK)]
    parts += filter(None, [framer.end_recording()])
    frames = Frames(*map(np.concatenate, zip(*parts, strict=True)))
    labels = np.full((len(frames.ends), *none.shape), none)
    if recording.labels is not None:
        given = as_labels(recording.labels, len(samples), loss, loss.outputs.names)
        if each_frame:
            aligner = LabelAligner(none)
            labels = aligner.align(given, 0, frames)
            if frames.valid[-1] and not is_labelled(labels[-1:]).any():
                labels[-1] = aligner.take_pending()  # it came after the last frame
        elif len(known := given[is_labelled(given)]):
            labels[:] = known[-1]
    return frames.values, labels
