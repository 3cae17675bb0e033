"""What edgesnn cannot express, and files that are not what they claim, are refused by name."""

import h5py
import nir
import numpy as np
import pytest
from commands import refusal
from graphs import beside, chain, filled, lif, weight, written

from edgesnn import EdgeSNNError
from edgesnn.export.nir import ImportOptions, hdf5, import_nir

ONE = weight([1])
CUBA = {"tau_syn": 2, "tau_mem": 2, "r": 1, "v_threshold": 1}
INEXPRESSIBLE = {
    "Delay node '1'": chain([1], ONE, nir.Delay(np.ones(1)), lif()),
    "LI node '1'": chain([1], ONE, filled(nir.LI, tau=2, r=1, v_leak=0), lif()),
    "CubaLI node '1'": chain([1], lif(), filled(nir.CubaLI, tau_syn=2, tau_mem=2, r=1, v_leak=0)),
    "v_leak is not its v_reset": chain([1], filled(nir.CubaLIF, v_leak=0.5, **CUBA)),
    "time constant of 0.5 .* step of 1": chain([1], lif(tau=0.5)),
    "time constants differ": chain([2], lif(), nir.LI(np.array([2.0, 3]), *np.ones((2, 2)))),
    "cannot give them as values": chain([1], lif(), filled(nir.I, r=1)),
    "no spiking neurons": chain([1], ONE),
    "feeds back": beside(chain([1], lif(), ONE, lif()), "back", ONE, "2", "0"),
    "parallel branches": beside(chain([1], ONE, lif()), "twin", ONE, "in", "1"),
    "lies beside": beside(chain([1], lif(), lif()), "twin", lif(), "in", "1"),
    "meet only at spiking": chain([1], lif(), ONE, lif(), edges=[("in", "1")]),
    "takes input from 'in'": chain([1], lif(), lif(), lif(), edges=[("in", "2")]),
    "Input node 'in': it takes": beside(chain([1], lif()), "loop", ONE, "in", "in"),
    "shortcut has weights": beside(
        chain([2], lif(), lif()), "w", weight([1, 1], [0, 1]), "in", "1"
    ),
    r"weights are \(1, 1\), for 3 inputs": chain([3], ONE, lif()),
    "has 3 values for 2 inputs": chain([2], lif(3)),
    "NaN or infinity": chain([1], weight([np.nan]), lif()),
    "'same' padding": chain(
        [1, 4], nir.Conv1d(4, np.ones((1, 1, 2)), 1, "same", 1, 1, np.zeros(1)), lif()
    ),
    "2 Input nodes": chain([1], nir.Input(np.array([1])), lif()),
    "an input has 1 to": chain([10**6, 10**6], lif()),
    "as one layer's weights": chain([60_000], lif()),
    "'gone', which is not a node": chain([1], lif(), edges=[("gone", "0")]),
}


@pytest.mark.parametrize("message", INEXPRESSIBLE)
def test_a_graph_that_cannot_be_expressed_is_refused_by_name(message):
    with pytest.raises(EdgeSNNError, match=message):
        import_nir(INEXPRESSIBLE[message], ImportOptions(1))


def test_a_step_in_seconds_is_refused_for_a_graph_that_counts_in_steps(tmp_path):
    path = written(chain([1], ONE, filled(nir.IF, r=1, v_threshold=1)), tmp_path)
    with pytest.raises(EdgeSNNError, match=r"hardly ever fire.*--dt 1"):
        import_nir(path, ImportOptions(1e-3))


def replacing_weight(make):
    def damage(file):
        del file["node/nodes/0/weight"]
        make(file["node/nodes/0"], "weight")

    return damage


def stored(value):
    return replacing_weight(lambda group, name: group.__setitem__(name, value))


def renamed(file):
    file["node/nodes/0/type"][()] = "Quantum"


DAMAGE = {
    "'weight' is a link": stored(h5py.ExternalLink("other.nir", "node/nodes/0/weight")),
    "kept in another file": replacing_weight(
        lambda group, name: group.create_dataset(name, (1, 1), "f4", external=[("other.nir", 0, 4)])
    ),
    r"graph\.nir: .*too large.* 1,024 MiB": replacing_weight(
        lambda group, name: group.create_dataset(name, (10**6, 10**6), "f4", chunks=(8, 8))
    ),
    "damaged.*recursion": replacing_weight(lambda group, name: group.__setitem__(name, group)),
    "damaged.*'shape'": stored("text"),
    "damaged.*'edges' is missing": lambda file: file.__delitem__("node/edges"),
    "'Quantum', which `nir` does not know": renamed,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_huge_file_gets_one_message(tmp_path, message):
    path = written(chain([1], ONE, lif()), tmp_path)
    with h5py.File(path, "r+") as file:
        DAMAGE[message](file)
    with pytest.raises(EdgeSNNError, match=message):
        import_nir(path, ImportOptions(1))


def test_a_file_that_the_hdf5_library_never_finishes_reading_is_refused(tmp_path, monkeypatch):
    path = written(chain([1], ONE, lif()), tmp_path)
    content = bytearray(path.read_bytes())
    first_text = content.index(b"GCOL") + 16  # in the heap of strings, where it gets no size
    content[first_text : first_text + 16] = bytes(16)
    path.write_bytes(content)
    monkeypatch.setattr(hdf5, "_TIMEOUT_S", 1)
    with pytest.raises(EdgeSNNError, match="is damaged"):
        import_nir(path, ImportOptions(1))


def test_the_command_says_what_is_missing_or_out_of_place(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = written(chain([1], ONE, lif()), tmp_path)
    (tmp_path / "cut.nir").write_bytes(path.read_bytes()[:3000])
    out = ("--out", "new")
    assert "give --dt" in refusal("export", path, *out)
    assert "is damaged" in refusal("export", "cut.nir", "--dt=1", *out)
    assert "not found" in refusal("export", "none.nir", "--dt=1", *out)
    assert "--names has 2" in refusal("export", path, "--dt=1", "--names=a,b", *out)
    assert "--time-steps" in refusal("export", path, "--dt=1", "--sensor=image", *out)
    assert "--rate" in refusal("export", path, "--dt=1", "--sensor=events", *out)
    assert "--reset is for a NIR graph" in refusal("export", bundle, "--reset=zero", *out)
    assert "--precision is for" in refusal(
        "export", bundle, "--format=nir", "--precision=int8", *out
    )
    assert not (tmp_path / "new").exists()
