"""The learning rules that a runtime offers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Learning, Model
from edgesnn.runtime.learning.learners import Online, Rehearsing


@dataclass(frozen=True)
class Rule:
    learner: type[Online | Rehearsing]
    # The entry of the bundle's `step_sizes` that it uses. A new rule can name an older one's, and
    # so run on bundles that were made before it.
    step_sizes: str
    published: bool = False  # TESS without the additions, and without following drift

    def settings(self, model: Model, alpha_post: int | None, t_l: int | None) -> Learning:
        """The model's, with a caller's overrides."""
        own = model.learning
        in_long_blocks = self.learner is Online and model.precision == "float32"
        return replace(
            own,
            alpha_post=own.alpha_post if alpha_post is None else alpha_post,
            t_l=own.t_l if t_l is None else t_l,
            block=(own.stream_block if in_long_blocks else None) or own.block,
        )

    def learning_rates(self, model: Model, learn: str) -> dict[str, float]:
        """For each part of the network that learns. `learn` is "all" or "readout"."""
        own, network = model.learning, model.network
        if self.step_sizes not in own.step_sizes:
            raise EdgeSNNError(f"This model has no learning rates for the {self.step_sizes} rule.")
        rates = dict(zip(network.parts, own.step_sizes[self.step_sizes], strict=True))
        if learn == "all" and len(set(own.frozen_layers)) < len(network.layers):
            return rates
        if self.learner is Rehearsing:
            rates["readout"] = own.readout_only_step
        return dict(list(rates.items())[len(network.layers) :])


RULES = {
    "rehearsal": Rule(Rehearsing, "rehearsal"),
    "online": Rule(Online, "online"),
    "paper": Rule(Online, "paper", published=True),
}
