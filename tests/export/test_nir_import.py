"""An imported graph computes what NIR, and the framework that wrote it, say that it does."""

import nir
import numpy as np
import pytest
import snntorch
import torch
from graphs import beside, chain, filled, lif, outputs_of, weight, written
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from snntorch.export_nir import export_to_nir
from torch import nn
from torch.nn import functional

import edgesnn
from edgesnn import EdgeSNNError
from edgesnn.export import export
from edgesnn.export.backends import runtime_backend, zero_state
from edgesnn.export.nir import ImportOptions, import_nir
from edgesnn.runtime import Runtime
from edgesnn.streams import ReadOptions

ONES = np.ones((40, 1))


def spike_steps(graph, samples=ONES, dt=1.0, **options):
    return np.flatnonzero(outputs_of(graph, samples, dt, **options)).tolist()[:4]


@pytest.mark.parametrize(
    ("dt", "reset", "steps"),
    [
        # u += dt / 4 * (2 - u), towards a threshold of 1.2
        (1, None, [3, 7, 11, 15]),  # 0.5, 0.875, 1.156, 1.367
        (2, None, [1, 3, 5, 7]),  # 1, 1.5
        (0.5, None, [6, 13, 20, 27]),  # 2 * (1 - 0.875 ** 7) = 1.215
        (1, "subtract-at-once", [3, 6, 10, 13]),  # 0.167 is left, then 0.625, 0.969, 1.227
        (1, "subtract", [3, 7, 11, 15]),  # 1.367, then 0.325, 0.744, 1.058, 1.293
        (
            2,
            "subtract",
            [1, 3, 5, 7],
        ),  # 1.5, then 0.55, 1.275, then 0.438, 1.219, then 0.409, 1.205
    ],
)
def test_the_step_and_the_reset_give_the_hand_computed_spikes(dt, reset, steps):
    graph = chain([1], weight([1]), lif(tau=4, r=2, v_threshold=1.2))
    assert spike_steps(graph, dt=dt, reset=reset) == steps


@pytest.mark.parametrize(
    "neuron",
    [
        filled(nir.IF, r=1e4, v_threshold=1),
        lif(tau=np.inf, r=np.inf),  # as snnTorch writes a beta of 1
    ],
)
def test_a_neuron_without_a_leak_keeps_its_charge(neuron):
    samples = np.zeros((1000, 1))
    samples[[0, 400, 998]] = 0.34
    graph = chain([1], weight([1]), neuron)
    assert spike_steps(graph, samples, 1e-4, reset="zero") == [998]


def test_a_neuron_leaks_towards_v_leak_and_starts_again_from_v_reset():
    # From -1, half the way to 2 in each step: 0.5, 1.25, 1.625
    graph = chain([1], weight([0]), lif(v_leak=2, v_reset=-1, v_threshold=1.5))
    assert spike_steps(graph) == [2, 5, 8, 11]


def test_a_current_and_a_loop_in_a_subgraph(tmp_path):
    # i = i / 2 + 0.5 - 3 o, and u = u / 2 + i: 0.5, 1, 1.375 fires; i is then -2.06, -0.53, 0.23,
    # 0.62, 0.81, 0.90, and u is -2.06, -1.56, -0.55, 0.34, 0.98, 1.39
    values = {"tau_syn": 2, "tau_mem": 2, "r": 2, "v_leak": 0, "v_threshold": 1.1, "w_in": 2}
    inner = beside(chain([1], filled(nir.CubaLIF, **values)), "loop", weight([-3]), "0", "0")
    graph = chain([1], nir.Scale(np.array([0.5])), inner)
    assert spike_steps(written(graph, tmp_path))[:2] == [2, 8]


def test_an_integrator_at_the_output_is_the_evidence_for_each_class():
    rng = np.random.default_rng(0)
    weights, bias = rng.normal(size=(3, 5)), rng.normal(size=3)
    integrator = filled(nir.LI, 3, tau=5, r=2, v_leak=0)
    integrator.v_leak = rng.normal(size=3)
    graph = chain([5], filled(nir.Threshold, 5, threshold=0), nir.Affine(weights, bias), integrator)
    x, potentials = rng.normal(size=(200, 5)), [np.zeros(3)]
    for drive in (x > 0) @ weights.T + bias:
        potentials.append(0.8 * potentials[-1] + 0.2 * (2 * drive + integrator.v_leak))
    potentials = np.array(potentials[1:])
    decisions = Runtime(import_nir(graph, ImportOptions(1)).model, engine="numpy").process(x)
    np.testing.assert_array_equal(decisions.label, potentials.argmax(1))
    np.testing.assert_allclose(decisions.margin, np.diff(np.sort(potentials))[:, -1], atol=1e-4)

    # A picture is decided on by the mean potential.
    options = ImportOptions(1, outputs="values", time_steps=6)
    model = import_nir(graph, options, reading=ReadOptions(sensor="image")).model
    drive = 2 * ((x[0] > 0) @ weights.T + bias) + integrator.v_leak
    wanted = np.mean([drive * (1 - 0.8**step) for step in range(1, 7)], 0)
    got = Runtime(model, engine="numpy").process(x[:1]).values
    np.testing.assert_allclose(got[0], wanted, atol=1e-5)


def snntorch_network(kind, reset):
    torch.manual_seed(0)

    def neurons(shape, make=snntorch.Leaky, **options):
        vectors = {"beta": torch.empty(shape).uniform_(0.5, 0.95), "threshold": torch.ones(shape)}
        if len(shape) > 1:  # one for each channel
            vectors["beta"] = vectors["beta"][:, :1, :1].expand(shape).clone()
        if make in (snntorch.Synaptic, snntorch.RSynaptic):
            vectors["alpha"] = torch.full(shape, 0.6)
        return make(**vectors, reset_mechanism=reset, init_hidden=True, **options)

    # These three stay at zero for a step after such a reset, unless told to reset at once.
    early = {"reset_delay": False} if reset == "zero" else {}
    body = {
        "dense": lambda: [nn.Flatten(), nn.Linear(72, 20), neurons((20,))],
        "current": lambda: [
            nn.Flatten(),
            nn.Linear(72, 20),
            neurons((20,), snntorch.Synaptic, **early),
        ],
        "recurrent": lambda: [
            *(nn.Flatten(), nn.Linear(72, 20)),
            neurons((20,), snntorch.RLeaky, linear_features=20, **early),
        ],
        "convolution": lambda: [
            *(nn.Conv2d(2, 4, 3, padding=1), nn.AvgPool2d(2), neurons((4, 3, 3))),
            *(nn.Conv2d(4, 5, 2), neurons((5, 2, 2)), nn.Flatten()),
        ],
    }[kind]()
    network = nn.Sequential(*body, nn.Linear(20, 6), neurons((6,)))
    for module in network:
        if isinstance(module, nn.Linear | nn.Conv2d):
            module.weight.data *= 3
    return network


@pytest.mark.parametrize("reset", ["subtract", "zero"])
@pytest.mark.parametrize("kind", ["dense", "current", "recurrent", "convolution"])
def test_snntorch_s_own_export_gives_snntorch_s_spikes(tmp_path, kind, reset):
    network, x = snntorch_network(kind, reset), 1.5 * torch.randn(60, 1, 2, 6, 6)
    with torch.no_grad():
        wanted = torch.cat([network(frame) for frame in x]).numpy()
    graph = nir.read(written(export_to_nir(network, x[0], ignore_dims=[0]), tmp_path))

    def spikes(reset):
        imported = import_nir(graph, ImportOptions(1e-4, reset, "values"))
        return Runtime(imported.model, engine="numpy")

    assert 0.05 < wanted.mean() < 0.8
    np.testing.assert_array_equal(spikes(reset).process(x.reshape(60, -1)).values, wanted)
    assert (spikes("subtract-at-once").process(x.reshape(60, -1)).values != wanted).any()
    with pytest.raises(EdgeSNNError, match=r"looks like snnTorch's.*--reset subtract"):
        import_nir(graph, ImportOptions(1e-4))


def test_a_reset_after_the_leak_is_kept_at_int8(tmp_path):
    graph = chain([1], weight([1]), lif(tau=4, r=2, v_threshold=1.2))
    model = import_nir(graph, ImportOptions(1, "subtract")).model
    runtime = edgesnn.load(export(model, tmp_path / "m", precision="int8").folder, engine="numpy")
    assert np.flatnonzero(runtime.process(ONES).values).tolist()[:4] == [3, 7, 11, 15]


def with_node(data, rng, x, one_row):
    """A random node that takes `x` [time, channel, row, column], and what it makes of it."""

    def pair(low, high):
        return (
            low if one_row else data.draw(st.integers(low, high)),
            data.draw(st.integers(low, high)),
        )

    kinds = ["conv", "scale", "channel scale", *["sum", "average"] * (not one_row)]
    kind, channels = data.draw(st.sampled_from(kinds)), x.shape[1]
    if "scale" in kind:
        scale = rng.normal(size=x.shape[1:] if kind == "scale" else (channels, 1, 1))
        return nir.Scale(scale[:, 0] if one_row else scale), x * torch.tensor(scale)
    size, stride, padding = pair(1, 3), pair(1, 2), pair(0, 1)
    if kind != "conv":
        stride, padding = data.draw(st.sampled_from([(size, (0, 0)), (stride, padding)]))
        padded = functional.pad(x, [padding[1]] * 2 + [padding[0]] * 2)
        assume(min(np.subtract(padded.shape[2:], size)) >= 0)
        y = functional.avg_pool2d(
            padded, size, stride, divisor_override=1 if kind == "sum" else None
        )
        return (nir.SumPool2d if kind == "sum" else nir.AvgPool2d)(
            *np.array([size, stride, padding])
        ), y
    groups, dilation = data.draw(st.sampled_from([1, 2])), pair(1, 2)
    assume(min(x.shape[2:] + 2 * np.array(padding) - np.subtract(size, 1) * dilation) > 0)
    kernels, bias = rng.normal(size=(4, channels // groups, *size)), rng.normal(size=4)
    y = functional.conv2d(x, *map(torch.tensor, (kernels, bias)), stride, padding, dilation, groups)
    if one_row:
        return nir.Conv1d(1, kernels[:, :, 0], stride[1], padding[1], dilation[1], groups, bias), y
    return nir.Conv2d((9, 9), kernels, stride, padding, dilation, groups, bias), y


@settings(
    derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.data())
def test_any_run_of_linear_nodes_folds_into_a_layer(data):
    rng, one_row = np.random.default_rng(0), data.draw(st.booleans())
    samples = rng.normal(size=(3, 2, 13) if one_row else (3, 2, 8, 9)).astype(np.float32)
    x, nodes = torch.tensor(samples).double().reshape(3, 2, -1, samples.shape[-1]), []
    for stage in range(3):
        for _ in range(data.draw(st.integers(0, 2))):
            node, x = with_node(data, rng, x, one_row)
            nodes.append(node)
        if stage < 2:
            assume((x - 0.123).abs().min() > 1e-4)
            nodes.append(nir.Threshold(np.array([0.123])))
            x = (x > 0.123).double()
    wanted = x.flatten(1).numpy()
    if data.draw(st.booleans()):
        weights = rng.normal(size=(3, wanted.shape[1]))
        nodes += [nir.Flatten(np.array(x.shape[1:]), 0), nir.Affine(weights, np.ones(3))]
        wanted = wanted @ weights.T + 1
    got = outputs_of(chain(samples.shape[1:], *nodes), samples)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-3)


def test_convolutions_stay_convolutions_and_pool_their_own_spikes():
    def conv(inputs):
        return nir.Conv2d((8, 8), np.ones((3, inputs, 3, 3)), 1, "same", 1, 1, np.zeros(3))

    pool = nir.SumPool2d(*np.array([(2, 2), (2, 2), (0, 0)]))
    graph = chain([2, 8, 8], conv(2), lif(), pool, conv(3), pool, lif(), weight([1] * 12))
    network = import_nir(graph, ImportOptions(1)).model.network
    first, second = (layer.convolution for layer in network.layers)
    assert (first.kernel, first.pool, second.kernel, second.stride) == (
        (3, 3),
        (2, 2),
        (4, 4),
        (2, 2),
    )


def test_a_shortcut_is_added_at_the_neuron_s_own_gain():
    # The last neuron gets 0.25 * (x + o), where o is x > 1, and leaks by half.
    nodes = (filled(nir.Threshold, threshold=1), weight([1]), lif(r=0.5, v_threshold=0.6))
    graph, samples = chain([1], *nodes, edges=[("in", "2")]), [[0.9], [0.9], [1.2], [1.2], [2.5]]
    for largest in (None, 100):  # 0.225, 0.338, 0.719 fires, 0.55, 1.15 fires
        assert spike_steps(graph, samples, largest_input=largest) == [2, 4]


def test_large_inputs_are_scaled_exactly_or_refused():
    graph, samples = chain([1], weight([1]), lif(v_threshold=900)), [[800], [0], [701], [700]]
    assert spike_steps(graph, samples, largest_input=800) == [2]
    assert spike_steps(graph, np.divide(samples, 1000), input_scale=1000) == [2]
    with pytest.raises(EdgeSNNError, match=r"101 times the most.*--largest-input"):
        spike_steps(graph, samples)


def test_its_state_is_that_of_the_graph():
    model = import_nir(chain([1], lif(tau=4, r=1)), ImportOptions(1)).model
    _, state = runtime_backend(model)(np.float32([[1], [2]]), zero_state(model.network))
    assert state[0, "membrane"] == 0.25 * 0.75 + 0.5
