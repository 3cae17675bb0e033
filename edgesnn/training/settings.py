"""How a trained network will decide and learn, derived from the data. It needs no PyTorch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from edgesnn.model import Outputs


def local_gain(outputs: Outputs, b_widths: Sequence[int]) -> float:
    """Scales B o to the range of a logit, or to the finer one of a standardised target."""
    return 4 / max(b_widths) if outputs.regression else 2.8 / math.sqrt(max(b_widths))
