"""The published equations in plain float64, one frame at a time, sharing no code with edgesnn.

u[t] = γ (u[t-1] - v_th o[t-1]) + i[t],  or  γ u[t-1] (1 - o[t-1]) + i[t]
i[t] = α i[t-1] + W x[t] + V o[t-1]
h[t] = λ_post h[t-1] + Ψ(u[t-1])
q[t] = λ_pre q[t-1] + x[t]
m[t] = Bᵀ (f(B o[t]) - y)
ΔW[t] = α_pre (m ⊙ Ψ(u[t])) ⊗ q[t] + α_post (m ⊙ h[t]) ⊗ x[t]
"""

import numpy as np


class Synapses:
    """W (x - centre, 1): a bias is a weight from a constant input. W is [neurons, inputs + 1]."""

    def __init__(self, weights, bias, centre):
        weights, self.centre = weights.astype(float), centre
        self.W = np.column_stack([weights.T, bias + centre @ weights])
        self.dW = np.zeros_like(self.W)
        self.mean_scores, self.age = 0.0, 0

    def seen(self, x):
        return np.append(x - self.centre, 1)

    def error(self, scores, y, softmax, smoothing, limit):
        self.age += 1
        self.mean_scores += (scores - self.mean_scores) / min(self.age, smoothing)
        if y is None:
            return np.zeros_like(scores)
        f = np.exp(self.mean_scores) / np.exp(self.mean_scores).sum()
        return np.nan_to_num((f if softmax else self.mean_scores) - y).clip(-limit, limit)

    def apply(self, eta):
        self.W, self.dW = self.W - eta * self.dW, 0 * self.dW

    def uncentred(self):
        """Weights [inputs, neurons] and the bias."""
        return self.W[:, :-1].T, self.W[:, -1] - self.W[:, :-1] @ self.centre


class Neurons:
    def __init__(self, layer, centred=False):
        self.layer, self.recurrent = layer, layer.recurrent is not None
        weights = np.vstack([layer.weights, *[layer.recurrent] * self.recurrent])
        self.synapses = Synapses(weights, layer.bias, centred * layer.input_mean.astype(float))
        self.u = self.i = self.o = self.h = self.psi = np.zeros(len(layer.bias))
        self.q = 0.0

    def step(self, x):
        layer = self.layer
        self.x = self.synapses.seen(np.append(x, self.o) if self.recurrent else x)
        alpha = 0 if layer.current_leak is None else layer.current_leak
        self.i = alpha * self.i + self.synapses.W @ self.x
        if layer.reset == "subtract":
            self.u = layer.leak * (self.u - layer.threshold * self.o) + self.i
        else:
            self.u = layer.leak * self.u * (1 - self.o) + self.i
        self.o = 1.0 * (self.u > layer.threshold)
        return self.o

    def learn(self, rule, B, error):
        self.h = rule.lambda_post * self.h + self.psi  # Ψ(u[t-1]); nothing before the first frame
        self.psi = 0.3 * np.maximum(0, 1 - np.abs(self.u - self.layer.threshold))
        self.q = rule.lambda_pre * self.q + self.x
        m = B.T @ error
        self.synapses.dW += rule.alpha_pre * np.outer(m * self.psi, self.q)
        self.synapses.dW += rule.alpha_post * np.outer(m * self.h, self.x)


def forward(network, frames):
    """Scores [time, outputs], and the spikes of each layer [time, neurons]."""
    x, spikes = frames, []
    for neurons in map(Neurons, network.layers):
        spikes.append(x := np.array([neurons.step(row) for row in x]))
    return x @ network.readout.weights + network.readout.bias, spikes


def tess(model, frames, targets, *, centred=False):
    """The weights and biases after TESS on a stream, ordered as by `builders.weights_of`.

    `targets` has a row, or None, for each frame. The readout descends its own loss. `centred` adds
    edgesnn's departures from the paper: centred inputs, a gain on B o, smoothed scores, and a
    limit on the error.
    """
    rule, softmax, outputs = (
        model.learning,
        model.outputs.task != "regress",
        len(model.outputs.names),
    )
    gain, *departures = (rule.gain, rule.smoothing, 2) if centred else (1, 1, np.inf)
    layers = [Neurons(layer, centred) for layer in model.network.layers]
    last = model.network.readout
    readout = Synapses(last.weights, last.bias, centred * last.input_mean.astype(float))
    everything = [*(neurons.synapses for neurons in layers), readout]
    for t, (x, y) in enumerate(zip(frames, targets, strict=True)):
        for neurons in layers:
            x, B = neurons.step(x), neurons.layer.b_matrix[:outputs].astype(float)
            neurons.learn(rule, B, neurons.synapses.error(gain * B @ x, y, softmax, *departures))
        x = readout.seen(x)
        readout.dW += np.outer(readout.error(readout.W @ x, y, softmax, *departures), x)
        if (t + 1) % rule.block == 0:
            etas = rule.step_sizes["online" if centred else "paper"]
            for synapses, eta in zip(everything, etas, strict=True):
                synapses.apply(eta)

    parts, recurrents = [], []
    for synapses, inputs in zip(everything, model.network.widths, strict=False):
        weights, bias = synapses.uncentred()
        parts += [weights[:inputs].ravel(), bias]
        recurrents.append(weights[inputs:].ravel())
    return np.concatenate(parts + recurrents)
