"""Run a bundle's ONNX graph in onnxruntime, block by block, carrying its state.

Run `edgesnn demo` first. The graph starts at frames, so edgesnn's front end makes those. It is the
network alone, without the prototypes that edgesnn's own decisions also use.
"""

import numpy as np
import onnxruntime

from edgesnn.frontend import Framer, to_frames
from edgesnn.model.bundle import read_bundle

model = read_bundle("edgesnn-demo/model").model
samples = np.fromfile("edgesnn-demo/sensor.bin", model.signal.dtype)
samples = samples.reshape(-1, model.signal.channels).astype(np.float32)
framer = Framer(model.signal, model.front_end.analysis)

session = onnxruntime.InferenceSession("edgesnn-demo/model/model.onnx")
state = {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()[1:]}
wanted = ["scores", *(name.replace("state_in", "state_out") for name in state)]

for block in np.array_split(samples, 7):
    frames = to_frames(model.front_end, framer.process(block).values)
    scores, *after = session.run(wanted, {"frames": frames, **state})
    state = dict(zip(state, after, strict=True))
    seconds = framer.samples / model.signal.rate_hz
    print(f"until {seconds:4.1f} s: {model.outputs.names[scores.mean(0).argmax()]}")
