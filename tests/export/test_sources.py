"""Export from a checkpoint, from a bundle, and with learned state built in."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, write_model

import edgesnn
from edgesnn import EdgeSNNError
from edgesnn.export import export
from edgesnn.model.bundle import read_bundle
from edgesnn.training import save_checkpoint


def test_a_checkpoint_a_model_and_a_bundle_give_one_bundle(shared_bundle, tmp_path):
    save_checkpoint(random_model(), tmp_path / "model.pt")
    assert export(tmp_path / "model.pt", tmp_path / "a").agreement == {
        "onnxruntime": 1,
        "PyTorch": 1,
    }
    export(tmp_path / "a", tmp_path / "b")
    folders = (shared_bundle, tmp_path / "a", tmp_path / "b")
    assert len({read_bundle(folder).checksum for folder in folders}) == 1


def test_exporting_a_bundle_needs_no_pytorch(shared_bundle, tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from edgesnn.export import export; export(*sys.argv[1:])"
    )
    subprocess.run([sys.executable, "-c", script, shared_bundle, tmp_path / "copy"], check=True)
    assert read_bundle(tmp_path / "copy").checksum == read_bundle(shared_bundle).checksum


@pytest.mark.parametrize("projected", [False, True])
def test_a_bundle_with_state_built_in_decides_as_the_state_does(tmp_path, projected):
    model = random_model(recurrent=True)
    if projected:
        turn = np.float32([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0.2, 1]])
        model = replace(model, front_end=replace(model.front_end, projection=turn))
    bundle = write_model(tmp_path / "model", model)
    runtime = edgesnn.load(bundle, engine="numpy")
    runtime.add_class("jump")
    runtime.process(*labelled_stream((0, 1, 2, 3)))
    runtime.consolidate()
    runtime.process(labelled_stream((0, 1, 2, 3) * 3, 64, shift=0.8)[0], -1)
    exported = export(bundle, tmp_path / "mine", state=runtime.save())
    assert np.abs(exported.model.front_end.mean).max() > 0.1  # the drift came along

    x, _ = labelled_stream((3, 0, 2, 1), 30, shift=0.8, seed=4)
    wanted, got = (
        edgesnn.load(folder, engine="numpy").process(x) for folder in (bundle, tmp_path / "mine")
    )
    assert [each.label for each in got] == [each.label for each in wanted]
    assert got[29].label == "jump"
    np.testing.assert_allclose(got.confidence, wanted.confidence, atol=1e-4)


@pytest.mark.parametrize("missing", [False, True])
def test_a_regression_is_exported_with_its_state(tmp_path, missing):
    bundle = write_model(tmp_path / "model", random_model(regression=True))
    runtime, (x, y) = edgesnn.load(bundle), regression_stream(100, bias=2)
    if missing:
        y[:, 1] = np.nan
    runtime.process(x, y)
    export(bundle, tmp_path / "mine", state=runtime.save())
    wanted, got = (
        edgesnn.load(folder, engine="numpy").process(x) for folder in (bundle, tmp_path / "mine")
    )
    np.testing.assert_allclose(got.values, wanted.values, atol=1e-5)


def test_a_class_added_but_never_shown_is_not_learned_from_nothing(bundle, tmp_path):
    runtime = edgesnn.load(bundle, engine="numpy")
    runtime.add_class("jump")
    export(bundle, tmp_path / "mine", state=runtime.save())
    mine = edgesnn.load(tmp_path / "mine")
    for _ in range(3):
        mine.process(*labelled_stream())
        mine.consolidate()
    mine.end_recording()
    assert "jump" not in {each.label for each in mine.process(np.zeros((50, 3)))}


def test_a_wrong_source_or_state_writes_nothing(bundle, tmp_path):
    state = edgesnn.load(bundle, engine="numpy").save()
    with pytest.raises(EdgeSNNError, match="another bundle"):
        export(random_model(seed=1), tmp_path / "out", state=state)
    with pytest.raises(EdgeSNNError, match="not found"):
        export(tmp_path / "none.pt", tmp_path / "out")
    with pytest.raises(EdgeSNNError, match="not a checkpoint"):
        export(state, tmp_path / "out")
    assert not (tmp_path / "out").exists()
