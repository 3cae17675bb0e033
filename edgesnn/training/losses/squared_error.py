"""Squared error on real-valued targets: [..., targets] standardised, with NaN for none.

Pretraining makes the loss linear beyond an error of 1 (Huber's loss). All examples are one group.
No B is fitted to an imported network, because B o is too coarse an estimate of a target.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.frontend import is_labelled
from edgesnn.model import Decoding, Layer, Network, Signal
from edgesnn.runtime.learning import losses
from edgesnn.training.losses.base import Batch, Loss, Outcome, mean_over_time

if TYPE_CHECKING:
    from torch import Tensor

    from edgesnn.runtime import Decisions
    from edgesnn.streams import Recording, Recordings
    from edgesnn.training.data.dataset import Dataset

_MAX_DRIFT, _DRIFT_SHARE = 1.5, 0.7  # in standard deviations; of the crops
_READINGS = 32  # labelled samples in a trial's calibration


class SquaredError(losses.SquaredError, Loss):
    plural, names_field = "targets", "target_names"
    per_step, direct_path, firing_scale = True, True, 0.1

    def default_latency(self, usual: float, data: Recordings, signal: Signal) -> float:
        """Rows of plain readings with no rate get the shortest latency that is allowed."""
        return 0 if signal.sensor == "generic" and not signal.rate_hz else usual

    def augment(self, batch: Batch, dataset: Dataset, rng: np.random.Generator) -> Batch:
        """Adds drift, and moves the targets along the linear fit. A better fit gets more drift."""
        (frames, targets), (weights, explained) = batch, dataset.linear_fit
        _, crops, width = frames.shape
        chosen = rng.random((crops, 1)) < _DRIFT_SHARE * explained
        drift = rng.standard_normal((crops, width)) * rng.uniform(0, _MAX_DRIFT, (crops, 1))
        drift = (drift * chosen).astype(np.float32)
        return frames + drift, targets + drift @ weights

    def local_gain(self, b_width: int) -> float:
        return 4 / b_width  # to the range of a standardised target

    def batch_loss(self, scores: Tensor, labels: Tensor, continuous: bool) -> Tensor:
        from torch.nn.functional import huber_loss

        from edgesnn.training.processes import all_mean

        known = ~labels.isnan()
        errors = (scores - labels.nan_to_num()).where(known, 0)
        if not continuous:
            errors, known = mean_over_time(errors, known), known.any(0)
        total = huber_loss(errors, errors.new_zeros(errors.shape), reduction="sum")
        return total / all_mean(known.sum(dtype=total.dtype))

    def step_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        from torch.nn.functional import huber_loss

        return huber_loss(scores, y, reduction="none")[y.isfinite()]

    def evidence(self, frames: int, scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        return max(0.0, 1 - 4 / frames), 0.0

    def replay_settings(self, dataset: Dataset, steps: int) -> tuple[int, int, float]:
        return steps - 1, 200, 0.0  # an example holds only its last step's targets

    def learning_rates(self, last: Layer) -> tuple[float, float, float]:
        """B o is a coarse estimate of a target, so a layer's errors are mostly noise."""
        return 0.03, 0.08, 0.08

    def calibration(self, pieces: list[Recording]) -> list[Recording]:
        """Keeps only an occasional reference reading."""
        spacing, thinned = max(1, sum(len(each.samples) for each in pieces) // _READINGS), []
        for piece in pieces:
            assert piece.labels is not None
            labels = np.full_like(piece.labels, np.nan)
            readings = np.flatnonzero(is_labelled(piece.labels))[::-spacing]
            labels[readings] = piece.labels[readings]
            thinned.append(replace(piece, labels=labels))
        return thinned

    def outcome(self, decisions: Decisions, at: np.ndarray, labels: np.ndarray) -> Outcome:
        assert decisions.values is not None
        errors = np.abs(decisions.values[at] - labels) / self.outputs.spread
        return Outcome(-np.nanmean(errors, 1), np.zeros(len(at)))

    def same_decision(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.isclose(a, b, atol=0.1).all(-1)

    def match_output_units(self, network: Network, dataset: Dataset) -> tuple[Network, Dataset]:
        """Standardises only by a power of two, so that the outputs keep the graph's own bits."""
        outputs = dataset.outputs
        assert outputs.mean is not None and outputs.spread is not None
        spread = 2 ** np.rint(np.log2(outputs.spread))
        labels = (dataset.labels * outputs.spread + outputs.mean) / spread
        readouts = (
            replace(part, weights=part.weights / spread, bias=part.bias / spread)
            for part in filter(None, (network.readout, network.direct))
        )
        network = Network(network.layers, *readouts)
        outputs = replace(outputs, mean=0 * spread, spread=spread)
        return network, replace(dataset, outputs=outputs, labels=labels)

    def imported_decoding(self, decoding: Decoding, output_leak: float | None) -> Decoding:
        if output_leak is not None:
            raise EdgeSNNError(
                "It ends in an LI or I node. edgesnn decides between classes on such potentials, "
                "but cannot give them as values. Export the graph without that node."
            )
        return replace(decoding, decay=0.0)  # the graph does not smooth its values
