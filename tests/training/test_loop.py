"""The training loop: its rules and schedules, resuming, and several processes."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import NAMES, TARGETS, regression_stream, synthetic_recordings
from hypothesis import given
from hypothesis import strategies as st
from pictures import COLOURS, GRID, pictures_of

from edgesnn import EdgeSNNError
from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, Resumable, processes
from edgesnn.training.loop.optimiser import StageSchedule
from edgesnn.training.loop.run import Run, pretrain
from edgesnn.training.workflow import prepare_for_recipe


def stripes(count=48):
    labels = np.arange(count, dtype=np.int32) % 3
    recording = Recording(pictures_of(labels).reshape(count, -1), labels)
    return Recordings([recording], NAMES[:3], shape=(*GRID, COLOURS))


def with_missing_targets():
    x, y = regression_stream(200)
    y[np.random.default_rng(0).random(y.shape) < 0.5] = np.nan
    return Recordings([Recording(x, y)], target_names=TARGETS)


SMALL = Recipe(steps=12, batch=8, device="cpu")
PICTURES = replace(SMALL, sensor="image", layers="4c3s2,8c3,8c3p2+", shift=1, flip=True)
# SGD, since Adam would blow a rounding error up to a whole step where a gradient is zero.
RUNS = {
    "batch norm, annealed": (
        stripes,
        replace(PICTURES, rule="anneal", encoder="binary", optimiser="sgd", learning_rate=0.05),
    ),
    "tess": (
        stripes,
        replace(PICTURES, rule="tess", learn_b=True, optimiser="sgd", learning_rate=0.05),
    ),
    "a stream, whose state is carried": (
        lambda: synthetic_recordings(length=30),
        replace(SMALL, hidden=(16,), latency=0.2, recurrent=True),
    ),
    "a regression": (with_missing_targets, replace(SMALL, hidden=(16,))),
}


def trained(case, resumable=None, on_step=lambda loss: None):
    data, recipe = RUNS[case]
    return pretrain(prepare_for_recipe(data(), recipe), recipe, on_step, resumable).state_dict()


def interrupt(case, path, after=5):
    losses = []

    def count(loss):
        losses.append(loss)
        if len(losses) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(case, Resumable(path, every_s=0), count)


@pytest.mark.parametrize("case", RUNS)
def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, monkeypatch, case):
    unbroken, advance, taken = trained(case), Run.advance, []
    interrupt(case, tmp_path / "progress")
    monkeypatch.setattr(Run, "advance", lambda run: taken.append(run) or advance(run))
    resumed = trained(case, Resumable(tmp_path / "progress"))
    assert len(taken) == 12 - 5
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_a_progress_file_of_another_run_or_a_damaged_one_is_refused_and_kept(tmp_path):
    path, (data, recipe) = tmp_path / "progress", RUNS["tess"]
    interrupt("tess", path)
    content = path.read_bytes()
    for other in ((data(), replace(recipe, seed=1)), (data(45), recipe)):
        with pytest.raises(EdgeSNNError, match="other data or options"):
            pretrain(prepare_for_recipe(*other), other[1], resumable=Resumable(path))
    assert path.read_bytes() == content
    for change, message in (({"version": 9}, "version 9"), ({"run": {}}, "damaged")):
        path.write_bytes(content)
        torch.save(torch.load(path, weights_only=True) | change, path)
        with pytest.raises(EdgeSNNError, match=message):
            trained("tess", Resumable(path))


def test_two_processes_match_one_with_the_same_total_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, *loopback, __file__], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        results = torch.load(tmp_path / f"{rank}.pt", weights_only=True)
        torch.testing.assert_close(results, {case: trained(case) for case in RUNS}, **CLOSE)
    for case in RUNS:  # and one process can finish what two began
        assert (tmp_path / case).exists()
        resumed = trained(case, Resumable(tmp_path / case))
        torch.testing.assert_close(resumed, results[case], **CLOSE)


CLOSE = {"rtol": 1e-3, "atol": 1e-4}


def in_each_of_two_processes():
    with processes.process_group():
        for case in RUNS:
            interrupt(case, Path(case))
        torch.distributed.barrier()
        results = {case: trained(case) for case in RUNS}
        with pytest.raises(EdgeSNNError, match="2 processes cannot share a batch of 7"):
            processes.batch_slice(7)
        torch.save(results, f"{processes.rank()}.pt")


def test_annealing_goes_through_every_compression_and_ends_hard():
    data, recipe = RUNS["batch norm, annealed"]
    run, seen = Run(prepare_for_recipe(data(), recipe), recipe), []
    for _ in range(run.steps):
        run.advance()
        seen.append(run.network.layers[0].spike.compression)
    assert seen == sorted(seen) and set(seen) == set(recipe.compressions)
    spikes = run.finish().train()(torch.rand(8, 2, 160)).spikes[0]
    assert spikes.unique().tolist() == [0, 1]


def stages_of(losses, count=3):
    stages, seen = StageSchedule(count, len(losses), last_by=0.8), []
    for loss in losses:
        stages.observe(loss)
        seen.append(stages.stage)
    return seen


def test_a_stage_ends_when_the_loss_levels_off_or_else_on_time():
    falling = stages_of(0.99 ** np.arange(1000))
    assert (falling.index(1), falling.index(2)) == (399, 799)
    level = stages_of(np.maximum(0.99 ** np.arange(1000), 0.99**50))
    assert 100 < level.index(1) < 200 and level.index(2) < 399


@given(st.lists(st.floats(0, 10), min_size=1, max_size=300), st.integers(1, 6))
def test_stages_only_rise_and_reach_the_last(losses, count):
    seen = stages_of(losses, count)
    assert seen == sorted(seen) and seen[-1] == count - 1


def test_a_run_that_diverges_says_so():
    recipe = replace(PICTURES, optimiser="sgd", learning_rate=1e30, weight_decay=1)
    with pytest.raises(EdgeSNNError, match="--learning-rate"):
        pretrain(prepare_for_recipe(stripes(), recipe), recipe)


if __name__ == "__main__":
    in_each_of_two_processes()
