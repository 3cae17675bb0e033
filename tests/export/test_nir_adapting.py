"""An imported network runs and adapts through the command line, with and without sample data."""

from dataclasses import replace

import nir
import numpy as np
import pytest
import snntorch
import torch
from builders import NAMES, labelled_stream, regression_stream, samples_of, write_model
from commands import NUMPY, edgesnn, refusal, rows, summary
from graphs import beside, chain, lif, weight, written
from snntorch.export_nir import export_to_nir
from torch import nn

from edgesnn.export.nir import ImportOptions, import_nir
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Runtime
from edgesnn.streams import Recording, Recordings

LENGTH, UNIT = 24, 50  # samples in a recording; their size, which is far beyond a frame's
IMPORT = ("--dt=1e-4", "--reset=subtract")


def recordings(path, takes, names=NAMES[:3], **options):
    x, y = labelled_stream([0, 1, 2] * takes, LENGTH, **options)
    starts = np.arange(0, len(y), LENGTH)
    np.savez(path, x=UNIT * x, y=y, starts=starts, rate_hz=50.0, class_names=names)
    return path


def briefly(model):
    """With a tenth of the replays, which NumPy makes in a moment."""
    return replace(model, rehearsal=replace(model.rehearsal, replays=model.rehearsal.replays // 10))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """As snnTorch trains and exports it."""
    torch.manual_seed(0)
    hidden, last = (
        snntorch.Leaky(torch.full((n,), 0.8), torch.ones(n), init_hidden=True) for n in (32, 3)
    )
    network = nn.Sequential(nn.Linear(3, 32), hidden, nn.Linear(32, 3), last)
    labels = np.arange(30) % 3
    x = torch.tensor(np.stack([samples_of([c] * 8, seed=i) for i, c in enumerate(labels)], 1))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(20):
        hidden.reset_mem(), last.reset_mem(), optimiser.zero_grad()
        nn.functional.cross_entropy(sum(map(network, x)), torch.tensor(labels)).backward()
        optimiser.step()
    network[0].weight.data /= UNIT
    return written(
        export_to_nir(network, x[0, :1], ignore_dims=[0]), tmp_path_factory.mktemp("nir")
    )


@pytest.mark.parametrize("has_samples", [False, True])
def test_it_gains_from_adapting(graph, tmp_path, monkeypatch, has_samples):
    monkeypatch.chdir(tmp_path)
    known = recordings("known.npz", 4)
    told = (f"--names={','.join(NAMES[:3])}", "--largest-input=400", "--time-steps=24", "--rate=50")
    made = summary("export", graph, *IMPORT, *(("--samples", known) if has_samples else told))
    assert made["imported"]["learning_layers"] == ([0, 1] if has_samples else [1])
    model = read_bundle("model").model
    assert (model.outputs.names, model.signal.rate_hz) == (NAMES[:3], 50)
    assert model.decoding.typical_frames == LENGTH
    assert (
        bool(model.rehearsal.anchors.size) == model.network.readout.input_mean.any() == has_samples
    )
    assert summary("eval", "--stream", known, *NUMPY)["accuracy"] == 1

    write_model("model", briefly(model))
    shift = np.array([2.0, 2.0, -2.0])
    test = ("--stream", recordings("test.npz", 4, shift=shift, seed=1), *NUMPY)
    before = summary("eval", *test)["accuracy"]
    edgesnn("adapt", "--stream", recordings("new.npz", 2, shift=shift, seed=2), *NUMPY)
    assert before < 0.7 < 0.9 < summary("eval", *test)["accuracy"]


def test_the_fitted_b_tells_the_classes_from_a_layer_s_spikes(graph, tmp_path):
    options = ImportOptions(1e-4, "subtract")
    imported = import_nir(graph, options, [recordings(tmp_path / "known.npz", 4)])
    assert imported.accuracy == 1
    for label in range(3):
        runtime = Runtime(imported.model, engine="numpy", learn="none")
        runtime.count_spikes()
        runtime.process(UNIT * samples_of([label] * LENGTH, seed=7))
        for layer, counts in zip(
            imported.model.network.layers, runtime.spike_counts[1:], strict=True
        ):
            assert (layer.b_matrix[:3] @ counts).argmax() == label


def test_a_layer_that_no_b_agrees_with_stays_frozen(tmp_path):
    # The classes are an exclusive or of the first layer's two neurons, which the second solves.
    memoryless = {"tau": 1, "r": 1, "v_threshold": 0.5}
    nodes = (lif(2, **memoryless), nir.Affine(np.array([[1.0, 1], [1, 1]]), np.array([0.0, -1])))
    scores = nir.Affine(np.array([[0.0, 0], [1, -1]]), np.array([0.5, 0]))
    graph = written(chain([2], *nodes, lif(2, **memoryless), scores), tmp_path)
    pairs = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
    each = [Recording(np.tile(x, (4, 1)), np.full(4, x[0] != x[1], np.int32)) for x in pairs]
    imported = import_nir(
        graph, ImportOptions(1), Recordings(each, ("same", "odd"), marks_recordings=True)
    )
    assert imported.accuracy == 1
    assert 0 in imported.model.learning.frozen_layers


def test_samples_that_do_not_fit_the_graph_are_refused(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = labelled_stream([0, 1, 2] * 3, LENGTH)
    starts, command = np.arange(0, len(y), LENGTH), ("export", graph, *IMPORT, "--samples")
    np.savez("turned.npz", x=UNIT * x, y=(y + 1) % 3, starts=starts, class_names=["c", "a", "b"])
    assert refusal(*command, "turned.npz").endswith("--names a,b,c")
    assert summary(*command, "turned.npz", "--names=a,b,c")["imported"]["accuracy"] == 1
    np.savez("two.npz", x=x, y=y % 2, starts=starts)
    assert "2 classes" in refusal(*command, "two.npz")
    assert "the graph takes (3,)" in refusal(*command, recordings("wide.npz", 1, channels=4))


def test_the_command_line_prints_a_graph_s_spikes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = written(chain([1], weight([1]), lif(tau=4e-3, r=2, v_threshold=1.2)), tmp_path)
    edgesnn("export", path, "--dt=1e-3", "--rate=1000", "--names=spike")
    np.save("input.npy", np.ones((12, 1), np.float32))
    printed = rows(edgesnn("run", "--stream=input.npy", *NUMPY).stdout)
    assert [row["time_s"] for row in printed if row["spike"] == "1"] == ["0.003", "0.007", "0.011"]
    assert len(printed) == 12


def test_a_regression_keeps_its_outputs_and_learns_an_offset():
    (x, y), (later, shifted) = regression_stream(), regression_stream(bias=3, seed=1)
    direct = nir.Affine(2 * np.eye(2, 3), np.full(2, 10.0))
    graph = beside(chain([3], lif(3), nir.Linear(np.zeros((2, 3)))), "direct", direct, "in", "out")
    samples = Recordings([Recording(x, y)], target_names=("co", "no2"))
    model = import_nir(graph, ImportOptions(1), samples).model
    runtime = Runtime(model, engine="numpy")
    np.testing.assert_allclose(runtime.process(later).values, 2 * later[:, :2] + 10, atol=1e-5)
    runtime.process(later, shifted)
    runtime.consolidate()
    assert np.abs(runtime.process(later).values - shifted).mean() < 1


@pytest.mark.parametrize("has_samples", [False, True])
def test_labels_of_one_class_do_not_cost_it_the_others(graph, tmp_path, has_samples):
    samples = [recordings(tmp_path / "known.npz", 4)] * has_samples
    options = ImportOptions(1e-4, "subtract", time_steps=LENGTH, largest_input=400)
    runtime = Runtime(briefly(import_nir(graph, options, samples).model), engine="numpy")
    runtime.process(UNIT * samples_of([0] * LENGTH), 0)
    runtime.end_recording()
    runtime.consolidate()
    for label in range(3):
        runtime.process(UNIT * samples_of([label] * LENGTH, seed=1))
        assert runtime.end_recording().label == [label]


def test_adapt_says_when_it_is_waiting_for_a_class(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edgesnn("export", graph, *IMPORT, "--names", ",".join(NAMES[:3]))
    x, y = labelled_stream([0, 1])
    np.savez("two.npz", x=x, y=y, class_names=NAMES[:3])
    assert summary("adapt", "--stream", "two.npz", *NUMPY)["waiting_for"] == [NAMES[2]]
    assert "no weights yet" in edgesnn("adapt", "--stream", "two.npz", *NUMPY).stdout
