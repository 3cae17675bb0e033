"""`--format nir` writes what `nir` and snnTorch read as the same network, or refuses by name."""

from dataclasses import replace

import nir
import numpy as np
import pytest
from builders import NEURONS, labelled_stream, matching_model, random_model, write_model
from commands import edgesnn, refusal
from graphs import chain, lif, outputs_of, weight, written
from pictures import picture_model, pictures_of

from edgesnn import EdgeSNNError
from edgesnn.export.nir import export_nir, writing
from edgesnn.export.quantize import quantize
from edgesnn.runtime import Runtime


def with_layers(model, **changes):
    def changed(layer):
        return replace(layer, **{k: v(layer) if callable(v) else v for k, v in changes.items()})

    layers = tuple(map(changed, model.network.layers))
    return replace(model, network=replace(model.network, layers=layers))


def simulated(graph, samples, dt):
    """A dense graph by NIR's own equations, with Euler's forward rule."""
    outputs, state = dict.fromkeys(graph.nodes, 0), dict.fromkeys(graph.nodes, (0, 0))
    for sample in samples:
        for name, node in sorted(graph.nodes.items(), key=lambda item: order(item[0])):
            x = sum(outputs[source] for source, target in graph.edges if target == name)
            if isinstance(node, nir.Affine | nir.Linear):
                x = node.weight @ (x + np.zeros(node.weight.shape[1])) + getattr(node, "bias", 0)
            elif hasattr(node, "v_threshold"):
                current, v = state[name]
                if isinstance(node, nir.CubaLIF):
                    x = current = current + dt / node.tau_syn * (node.w_in * x - current)
                if isinstance(node, nir.IF):
                    v = v + dt * node.r * x
                else:
                    tau = getattr(node, "tau_mem", None) if hasattr(node, "w_in") else node.tau
                    v = v + dt / tau * (node.v_leak - v + node.r * x)
                x = 1.0 * (v > node.v_threshold)
                state[name] = current, np.where(x, node.v_reset, v)
            outputs[name] = np.asarray(sample) if name == "input" else x
        yield outputs["output"]


def order(name):
    """Input, then each layer after its weights, then the readout and the output."""
    layer, _, part = name.partition("_")
    return {"input": "a", "readout": "y", "output": "z"}.get(layer, layer), not part


LEAKS = {
    "own": {},
    "none": {"leak": lambda layer: 0 * layer.leak + 1},
    "mixed": {"leak": lambda layer: np.round(layer.leak)},
}


@pytest.mark.parametrize("leaks", LEAKS)
@pytest.mark.parametrize("neuron", ["zero", "all"])
def test_the_graph_means_the_same_network_by_nir_s_equations(tmp_path, neuron, leaks):
    model, (x, _) = (
        with_layers(random_model(**NEURONS[neuron]), **LEAKS[leaks]),
        labelled_stream(length=10),
    )
    assert export_nir(model, tmp_path / "m.nir").dt == 1 / 50
    got = list(simulated(nir.read(tmp_path / "m.nir"), x, 1 / 50))
    np.testing.assert_allclose(got, Runtime(model, engine="numpy").scores(x), atol=1e-5)


@pytest.mark.parametrize("stack", ["plain", "line", "residual"])
def test_convolutions_come_back_taking_planes(tmp_path, stack):
    model = with_layers(picture_model(stack), reset="zero")
    assert export_nir(model, tmp_path / "m.nir", dt=0.01).agreement == 1
    pictures = pictures_of([0, 1, 2, 0, 1])
    got = outputs_of(nir.read(tmp_path / "m.nir"), pictures.transpose(0, 3, 1, 2), 0.01)
    wanted = Runtime(model, engine="numpy").scores(pictures.reshape(5, -1))
    np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("build", [matching_model, random_model])
def test_it_says_if_prototypes_are_left_out(tmp_path, build):
    bundle = write_model(tmp_path / "model", build(reset="zero"))
    said = edgesnn("export", bundle, "--format=nir", "--out", tmp_path / "model.nir").stdout
    assert ("the prototypes" in said) == (build is matching_model)


def test_an_imported_network_goes_back_in_its_own_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = written(chain([1], weight([0.01]), lif()), tmp_path)
    edgesnn("export", path, "--dt=1", "--largest-input=1000")
    assert "from samples" in edgesnn("export", "model", "--format=nir").stdout
    back = nir.read("model.nir")
    assert np.concatenate([*simulated(back, [[60], [60], [60], [200]], 1)]).tolist() == [0, 0, 1, 1]
    edgesnn("export", "model", "--format=nir")  # its own file may be replaced, but no other
    before = path.read_bytes()
    assert "did not write it" in refusal("export", "model", "--format=nir", "--out", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("message", "model"),
    [
        ("layer 0's subtractive reset", random_model()),
        ("int8", quantize(random_model(reset="zero"))),
        ("layer 1's max pool", with_layers(picture_model("pooled"), reset="zero")),
        ("picture's steps", with_layers(picture_model(step_weights=(1, 2, 3, 4)), reset="zero")),
        ("square", with_layers(picture_model("strided"), reset="zero")),
    ],
)
def test_what_nir_cannot_express_is_refused_by_name(tmp_path, message, model):
    with pytest.raises(EdgeSNNError, match=message):
        export_nir(model, tmp_path / "m.nir")
    assert not any(tmp_path.iterdir())


def test_a_graph_that_reads_back_differently_is_not_put_in_place(tmp_path, monkeypatch):
    bundle = write_model(tmp_path / "model", random_model(reset="zero"))
    monkeypatch.setattr(writing, "_MIN_DECAY", 0.5)
    out = tmp_path / "m.nir"
    assert "NIR graph and the runtime disagree" in refusal(
        "export", bundle, "--format=nir", "--out", out
    )
    assert not out.exists()
