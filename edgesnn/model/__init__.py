"""What a model is, as frozen dataclasses, and how a bundle stores one."""

from edgesnn.model.geometry import Convolution
from edgesnn.model.matching import Matching
from edgesnn.model.model import Model
from edgesnn.model.network import Layer, Network, Readout, square_waves
from edgesnn.model.sensing import FRAME_LIMIT, FRAME_STEP, Encoder, FeatureConfig, FrontEnd, Signal
from edgesnn.model.settings import Decoding, Learning, Outputs, Rehearsal
