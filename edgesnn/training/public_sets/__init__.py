"""The public data sets of the recipes, downloaded or from a local path. See docs/rules.md."""

from edgesnn.training.public_sets.events import Binning
from edgesnn.training.public_sets.loading import NAMES, load, load_spoken_digits
from edgesnn.training.public_sets.samples import Samples, Splits

__all__ = ["NAMES", "Binning", "Samples", "Splits", "load", "load_spoken_digits"]
