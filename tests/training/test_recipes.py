"""The published recipes, and the command that trains them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from commands import edgesnn, refusal, summary

from edgesnn import load
from edgesnn.model.bundle import checksum_of
from edgesnn.training import Resumable, load_checkpoint
from edgesnn.training.layers.architecture import build
from edgesnn.training.loop.run import Run
from edgesnn.training.public_sets import Samples
from edgesnn.training.recipes.published import PUBLISHED
from edgesnn.training.recipes.reproduction import as_recordings
from edgesnn.training.workflow import prepare_for_recipe

BARS = ("--data", "bars.npz", "--steps", 30, "--batch", 8)


@pytest.fixture
def bars(tmp_path, monkeypatch):
    """Pictures of a bright row or a bright column, laid out as a public set's .npz."""
    monkeypatch.chdir(tmp_path)
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    x = rng.integers(60, size=(80, 12, 12), dtype=np.uint8)
    x[y == 0, 4:7], x[y == 1, :, 4:7] = 255, 255
    np.savez("bars.npz", x=x, y=y, is_test=np.arange(80) >= 60)


def built(name, shape, classes):
    x = np.random.default_rng(0).integers(4, size=(classes, *shape), dtype=np.uint8)
    samples = Samples(x, np.arange(classes), tuple(map(str, range(classes))))
    recipe = PUBLISHED[name].recipe
    return build(
        prepare_for_recipe(as_recordings(samples), recipe), recipe, np.random.default_rng(0)
    )


def test_resnet_20_has_he_s_layers():
    network = built("resnet20-cifar10", (32, 32, 3), 10)
    weights = [layer.synapses.weight for layer in network.layers] + [network.readout.weight]
    assert len(weights) == 20 and round(sum(map(torch.numel, weights)), -4) == 270_000
    assert [layer.residual for layer in network.layers] == [False, *[False, True] * 9]
    assert [layer.leak[0].item() == 0 for layer in network.layers] == [False, *[False, True] * 9]


@pytest.mark.parametrize(
    ("name", "shape", "side"),
    [("vgg9-cifar100", (32, 32, 3), 32), ("vgg9-cifar10-dvs", (10, 2, 48, 48), 48)],
)
def test_vgg_9_has_the_paper_s_layers(name, shape, side):
    network = built(name, shape, 10)
    assert [layer.channels for layer in network.layers] == [64, 128, 256, 256, 512, 512, 512, 512]
    grids = [layer.geometry.grid[0] for layer in network.layers]
    assert grids == [side // 2**pools for pools in range(4) for _ in range(2)]
    assert network.readout.in_features == 512


def test_recipes_are_listed_and_an_unknown_one_is_refused():
    assert [line.split()[0] for line in edgesnn("recipe").stdout.splitlines()] == list(PUBLISHED)
    assert "mnist" in refusal("recipe", "alexnet")


def test_an_option_that_the_rule_would_ignore_is_refused():
    assert "--rule bptt or tess" in refusal("recipe", "mnist", "--surrogate", "sigmoid")
    assert "--firing-weight" in refusal("recipe", "mnist", "--rule", "tess", "--firing-weight", 1)


def test_a_recipe_makes_a_checkpoint_that_exports(bars):
    result = summary("recipe", "mnist", *BARS)
    assert result["test"] > 0.9 and result["widths"] == [144, 576, 288, 288, 144, 2]
    assert min(summary("export")["agreement"].values()) > 0.99


def test_an_interrupted_command_is_resumed_and_never_overwritten(bars, monkeypatch):
    short = ("recipe", "mnist", *BARS, "--steps", 6)
    edgesnn(*short, "--out", "unbroken.pt")
    advance = Run.advance

    def failing(run):
        if len(run.losses) == 3:
            raise OSError("the power failed")
        return advance(run)

    with monkeypatch.context() as patch:
        patch.setattr(Resumable.__init__, "__defaults__", (0,))  # save at every step
        patch.setattr(Run, "advance", failing)
        assert "power" in edgesnn(*short, code=1).stderr
    assert "--resume" in refusal(*short)
    assert "other data or options" in edgesnn(*short, "--resume", "--seed", 1, code=1).stderr
    edgesnn(*short, "--resume")
    assert checksum_of(load_checkpoint("model.pt")) == checksum_of(load_checkpoint("unbroken.pt"))
    assert not Path("model.pt.progress").exists()


def test_the_mnist_bundle_reads_drawn_digits():
    rows, columns = np.indices((28, 28)) - 14
    ring = np.abs(np.hypot(rows / 9, columns / 6) - 1) < 0.18
    stroke = (np.abs(rows) < 10) & (np.abs(columns) < 2)
    runtime = load(Path(__file__).parents[2] / "models" / "mnist", frozen=True, engine="numpy")
    decisions = runtime.process(255 * np.reshape([ring, stroke], (2, -1)))
    assert [each.label for each in decisions] == ["0", "1"]
