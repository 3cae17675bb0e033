"""What training and export ask of a loss. Only the methods that take tensors need PyTorch."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

    from edgesnn.model import Decoding, Layer, Network, Outputs, Rehearsal, Signal
    from edgesnn.runtime import Decisions
    from edgesnn.streams import Recording, Recordings
    from edgesnn.training.data.dataset import Dataset, Timing

Batch = tuple[np.ndarray, np.ndarray]  # frames [time, crops, width], and labels [time, crops, ...]
BMatrices = dict[int, np.ndarray]  # by the index of the layer; the other layers will not learn


class Outcome(NamedTuple):
    """How good some decisions were. Each field is [decisions]."""

    quality: np.ndarray  # 1 if right and 0 if wrong; or minus the standardised absolute error
    margins: np.ndarray  # of the best class over the next


class Loss(Protocol):
    """A *group* is a set of examples that is drawn and replayed as often as any other."""

    # Labels

    label_kind: str  # what the outputs are called in messages
    names_field: str  # the field of `Recordings` that names them

    def group_names(self, outputs: Outputs) -> tuple[str, ...]: ...

    def groups(self, labels: np.ndarray) -> np.ndarray:
        """[time]: the group of each label, or -1."""

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """[..., targets]: what an anchor must store of its label besides the group."""

    def default_latency(self, usual: float, data: Recordings, signal: Signal) -> float:
        """In samples, given the `usual` one for the sensor."""

    def is_per_step(self, continuous: bool) -> bool:
        """Whether the loss applies to each step's scores, rather than to their mean over time."""

    # Pretraining

    firing_scale: float  # multiplies the cost for firing

    def augment(self, batch: Batch, dataset: Dataset, rng: np.random.Generator) -> Batch: ...

    def direct_weights(self, dataset: Dataset) -> np.ndarray | None:
        """[width, outputs]: the initial weights of a path from frames to scores, if one is used."""

    def local_gain(self, b_width: int) -> float:
        """The factor on B o in a layer's local loss."""

    def batch_loss(self, scores: Tensor, labels: Tensor, continuous: bool) -> Tensor:
        """The mean loss of scores [time, batch, outputs]."""

    def local_inputs(self, spikes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Spikes [time, batch, neurons] and labels, reduced to what `batch_loss` needs of them."""

    def y(self, labels: Tensor, outputs: int) -> Tensor:
        """TESS's y for one step: [batch, outputs], with NaN where there is no label."""

    def f(self, scores: Tensor) -> Tensor:
        """TESS's f, such that f(scores) - y is the gradient of the loss."""

    def step_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """[terms]: one step's losses, without those that have no label."""

    # Settings for the device

    def evidence(self, frames: int, scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """`Decoding.decay` and `bound` for a latency of `frames`, given a batch's scores."""

    def replay_settings(self, dataset: Dataset, steps: int) -> tuple[int, int, float]:
        """For replays of `steps`: `warm_up`, `replays`, and jitter in within-group spreads."""

    def learning_rates(self, last: Layer) -> tuple[float, float, float]:
        """A factor for the layers' rates; the readout's rate; and its rate when it learns alone."""

    def stream_settings(self, dataset: Dataset, rehearsal: Rehearsal) -> tuple[int, int | None]:
        """`Learning.t_l`, and the `stream_block` of a dense network."""

    # Tuning and verification

    def trial_lengths(self, timing: Timing, rate_hz: float | None) -> tuple[float, float]:
        """The most samples of each group in a trial's calibration, and in its test."""

    def calibration(self, pieces: list[Recording]) -> list[Recording]:
        """The pieces with only as many labels as a user would give."""

    def outcome(
        self, decisions: Decisions, at: np.ndarray, labels: np.ndarray, outputs: Outputs
    ) -> Outcome:
        """Compares the decisions at the indices `at` with one label each."""

    def fit_confidence(self, outcomes: list[Outcome]) -> tuple[float, float]:
        """The slope and intercept of the logit of confidence, against the margin."""

    def same_decision(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[...] bool, for two arrays of scores [..., outputs]."""

    # Imported networks

    def reorder_labels(self, labels: np.ndarray, order: list[int]) -> np.ndarray:
        """For outputs in a new order, in which output i is the former `order[i]`."""

    def match_output_units(self, network: Network, dataset: Dataset) -> tuple[Network, Dataset]:
        """Brings the network's scores and the dataset's labels to the same units."""

    def output_layer_b(self, network: Network) -> BMatrices:
        """The B of a last layer whose spikes are the scores, if it should learn."""

    def fit_b(
        self, rates: list[np.ndarray], scores: np.ndarray, labels: np.ndarray, outputs: Outputs
    ) -> tuple[BMatrices, Outcome | None]:
        """Fits B to each layer's firing rates [crops, b_width] on a batch.

        Also returns the outcome of the batch's scores, if the network has an accuracy.
        """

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
