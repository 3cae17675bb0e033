"""Training runs that release 0.2.0 saved after 5 of 8 steps. Never regenerate `progress/`.

Each folder has the progress file, the data, and the network that 0.2.0 resumed it to. A progress
file holds a hash of the frames. So the samples are small integers, and their number is a power of
two: every sum over them is exact, and every processor makes the same frames.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, Resumable
from edgesnn.training.loop.progress import ProgressFile
from edgesnn.training.loop.run import Run, pretrain
from edgesnn.training.workflow import prepare_for_recipe

SHORT = {"steps": 8, "batch": 4, "device": "cpu"}
RUNS = {  # between them, they have every name in a training network's `state_dict`
    "regression": (
        {"target_names": ("a", "b")},
        Recipe(
            hidden=(8,), recurrent=True, synaptic_current=True, norm="weight", learn_b=True, **SHORT
        ),
    ),
    "pictures": (
        {"class_names": ("a", "b"), "dtype": "uint8", "shape": (4, 4)},
        Recipe("image", layers="4c3s2", encoder="binary", rule="anneal", optimiser="sgd", **SHORT),
    ),
}


@pytest.fixture(params=RUNS)
def stored(request, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("progress") / request.param, tmp_path / "run")
    (fields, recipe), arrays = RUNS[request.param], np.load(folder / "data.npz")
    dataset = prepare_for_recipe(
        Recordings([Recording(arrays["x"], arrays["y"])], **fields), recipe
    )
    return folder / "model.pt.progress", dataset, recipe


def test_everything_in_the_file_is_restored(stored):
    path, dataset, recipe = stored
    run = Run(dataset, recipe)
    ProgressFile(Resumable(path), run, dataset, recipe)
    found, saved = run.state_dict(), torch.load(path, weights_only=True)["run"]
    assert found.pop("rng") == saved.pop("rng")
    for state in (found, saved):  # their other entries depend on PyTorch's version
        state["schedule_step"] = state["optimiser"]["schedule"]["last_epoch"]
        state["optimiser"] = state["optimiser"]["moments"]["state"]
    torch.testing.assert_close(found, saved, rtol=0, atol=0)


def test_the_run_resumes_to_the_release_s_result(stored):
    (path, dataset, recipe), losses = stored, []
    saved = torch.load(path, weights_only=True)["run"]["losses"].tolist()
    network = pretrain(dataset, recipe, losses.append, Resumable(path))
    assert len(saved) == 5 and losses[:5] == saved
    found = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    expected = dict(np.load(path.with_name("expected.npz")))
    torch.testing.assert_close(found | {"losses": np.array(losses)}, expected, rtol=1e-4, atol=1e-5)
