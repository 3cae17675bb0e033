"""What training and export add to the runtime's loss. Only methods on tensors need PyTorch."""

from __future__ import annotations

import math
from abc import abstractmethod
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgesnn.model import Decoding, Layer, Network, Rehearsal, Signal
from edgesnn.runtime.learning import losses

if TYPE_CHECKING:
    from torch import Tensor

    from edgesnn.runtime import Decisions
    from edgesnn.streams import Recording, Recordings
    from edgesnn.training.data.dataset import Dataset, Timing

Batch = tuple[np.ndarray, np.ndarray]  # frames [time, crops, width], and labels [time, crops, ...]
BMatrices = dict[int, np.ndarray]  # by the index of the layer; the other layers will not learn


class Outcome(NamedTuple):
    """How good some decisions were. Each field is [decisions]."""

    quality: np.ndarray  # 1 if right and 0 if wrong; or minus the standardised absolute error
    margins: np.ndarray  # of the best class over the next


class Loss(losses.Loss):
    """A *group* is a set of examples that is drawn and replayed as often as any other."""

    plural: str  # of `noun`
    names_field: str  # the field of `Recordings` that names the outputs
    per_step = False  # whether a stream's loss is on each step's scores, and not on their mean
    direct_path = False  # whether a linear fit to the frames is added to the scores
    firing_scale = 1.0  # multiplies the cost for firing

    def groups_of(self, labels: np.ndarray) -> np.ndarray:
        """[time]: the group of each label, or -1."""
        return np.zeros(len(labels), int)

    @abstractmethod
    def default_latency(self, usual: float, data: Recordings, signal: Signal) -> float:
        """In samples, given the `usual` one for the sensor."""

    # Pretraining

    @abstractmethod
    def augment(self, batch: Batch, dataset: Dataset, rng: np.random.Generator) -> Batch: ...

    @abstractmethod
    def local_gain(self, b_width: int) -> float:
        """The factor on B o in a layer's local loss."""

    @abstractmethod
    def batch_loss(self, scores: Tensor, labels: Tensor, continuous: bool) -> Tensor:
        """The mean loss of scores [time, batch, outputs]."""

    def local_inputs(self, spikes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Spikes [time, batch, neurons] and labels, reduced to what `batch_loss` needs of them."""
        return spikes, labels

    def y(self, labels: Tensor) -> Tensor:
        """TESS's y for one step: [batch, outputs], with NaN where there is no label."""
        return labels

    @abstractmethod
    def step_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """[terms]: one step's losses, without those that have no label."""

    # Settings for the device

    @abstractmethod
    def evidence(self, frames: int, scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """`Decoding.decay` and `bound` for a latency of `frames`, given a batch's scores."""

    @abstractmethod
    def replay_settings(self, dataset: Dataset, steps: int) -> tuple[int, int, float]:
        """For replays of `steps`: `warm_up`, `replays`, and jitter in within-group spreads."""

    @abstractmethod
    def learning_rates(self, last: Layer) -> tuple[float, float, float]:
        """A factor for the layers' rates; the readout's rate; and its rate when it learns alone."""

    def stream_settings(self, dataset: Dataset, rehearsal: Rehearsal) -> tuple[int, int | None]:
        """`Learning.t_l`, and the `stream_block` of a dense network."""
        return 0, None

    # Tuning and verification

    def trial_lengths(self, timing: Timing, rate_hz: float | None) -> tuple[float, float]:
        """The most samples of each group in a trial's calibration, and in its test."""
        return math.inf, math.inf

    def calibration(self, pieces: list[Recording]) -> list[Recording]:
        """The pieces with only as many labels as a user would give."""
        return pieces

    @abstractmethod
    def outcome(self, decisions: Decisions, at: np.ndarray, labels: np.ndarray) -> Outcome:
        """Compares the decisions at the indices `at` with one label each."""

    def fit_confidence(self, outcomes: list[Outcome]) -> tuple[float, float]:
        """The slope and intercept of the logit of confidence, against the margin."""
        return Decoding.frozen_confidence

    @abstractmethod
    def same_decision(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[...] bool, for two arrays of scores [..., outputs]."""

    # Imported networks

    def reorder_labels(self, labels: np.ndarray, order: list[int]) -> np.ndarray:
        """For outputs in a new order, in which output i is the former `order[i]`."""
        return labels[:, order]

    def match_output_units(self, network: Network, dataset: Dataset) -> tuple[Network, Dataset]:
        """Brings the network's scores and the dataset's labels to the same units."""
        return network, dataset

    def output_layer_b(self, network: Network) -> BMatrices:
        """The B of a last layer whose spikes are the scores, if it should learn."""
        return {}

    def fit_b(
        self, rates: list[np.ndarray], scores: np.ndarray, labels: np.ndarray
    ) -> tuple[BMatrices, Outcome | None]:
        """Each layer's B, from its firing rates [crops, b_width], and the batch's outcome."""
        return {}, None

    @abstractmethod
    def imported_decoding(self, decoding: Decoding, output_leak: float | None) -> Decoding:
        """Decides as the graph does, which may end in an integrator with `output_leak`."""


def segments(groups: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of one group. Unlabelled samples join the next run."""
    if not len(at := np.flatnonzero(groups >= 0)):
        return []
    stops = (at[np.append(np.diff(groups[at]) != 0, True)] + 1).tolist()
    return list(pairwise([0, *stops]))


def mean_over_time(values: Tensor, known: Tensor) -> Tensor:
    """The mean of [time, ...] over the steps where `known` is true."""
    return (values * (known / known.sum(0).clamp(min=1))).sum(0)
