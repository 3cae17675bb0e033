"""Samples to frames. Training and the device run this same code."""

from edgesnn.frontend.framer import Framer, Frames, LabelAligner, to_frames
from edgesnn.frontend.presets import SENSORS, analysis_for

__all__ = ["SENSORS", "Framer", "Frames", "LabelAligner", "analysis_for", "to_frames"]
