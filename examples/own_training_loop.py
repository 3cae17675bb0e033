"""Train the spiking layers in a PyTorch loop of your own, and export from Python.

It needs the `train` extra. The data is simulated: a machine that hums at one of three pitches.
"""

import numpy as np
import torch

import edgesnn
from edgesnn.export import export
from edgesnn.streams import Recording, Recordings
from edgesnn.training import SpikingNetwork, assemble, prepare, tess_loss

PITCHES_HZ, RATE_HZ = {"idle": 50, "loaded": 120, "worn": 310}, 1000.0
rng = np.random.default_rng(0)
torch.manual_seed(0)


def hum(pitch_hz: float, length: int = 4000) -> np.ndarray:
    tone = np.sin(2 * np.pi * pitch_hz * np.arange(length) / RATE_HZ)
    return (tone + rng.normal(0, 1, length))[:, None].astype(np.float32)


recordings = [
    Recording(hum(pitch), labels=np.full(4000, label, np.int32))
    for label, pitch in enumerate(PITCHES_HZ.values())
]
data = Recordings(recordings, class_names=tuple(PITCHES_HZ), rate_hz=RATE_HZ)
dataset = prepare(data, sensor="vibration", latency=0.5, spare=2)

network = SpikingNetwork.dense(dataset.front_end.width, (32, 32), outputs=3, spare=2)
optimiser = torch.optim.Adam(network.parameters(), lr=5e-3)
for _ in range(100):
    frames, labels = map(torch.from_numpy, dataset.batch(64, rng))  # [time, batch, ...]
    loss = tess_loss(network, network(frames), labels, dataset)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

exported = export(assemble(network, dataset), "hum-model", network=network)
print(f"agreement with the runtime: {exported.agreement}")

runtime = edgesnn.load("hum-model")
for name, pitch in PITCHES_HZ.items():
    print(f"{name}: heard as {runtime.process(hum(pitch))[-1].label}")
