"""Samples to frames. Training and the device run this same code."""

from edgesnn.frontend.encoders import encode
from edgesnn.frontend.framer import Framer, Frames, to_frames
from edgesnn.frontend.labels import LabelAligner, is_labelled
from edgesnn.frontend.presets import SENSORS, feature_config_for
from edgesnn.frontend.stuck import StuckChannels
