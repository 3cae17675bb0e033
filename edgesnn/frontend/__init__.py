"""Samples to frames. Training and the device run this same code."""

from edgesnn.frontend.encoders import encode
from edgesnn.frontend.framer import Framer, Frames, to_frames
from edgesnn.frontend.labels import LabelAligner, is_labelled
from edgesnn.frontend.presets import SENSORS, feature_config_for

__all__ = [
    "SENSORS",
    "Framer",
    "Frames",
    "LabelAligner",
    "encode",
    "feature_config_for",
    "is_labelled",
    "to_frames",
]
