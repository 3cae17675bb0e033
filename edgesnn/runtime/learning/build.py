"""Builds the records that learning works on, from an arena's views and its model's constants."""

from __future__ import annotations

import functools

import numpy as np

from edgesnn.model import Learning
from edgesnn.model.fixed_point import FACTOR_BITS, INPUT_BITS, VALUE_BITS, VALUE_LIMIT
from edgesnn.model.network import SURROGATE_HEIGHT
from edgesnn.runtime.engines.arithmetic.integers import JITTER_BITS, SURROGATE_BITS
from edgesnn.runtime.learning.losses import Loss
from edgesnn.runtime.learning.replay import ReplaySettings
from edgesnn.runtime.learning.replay_buffer import ExampleTargets, LessonMarks, ReplayBuffer
from edgesnn.runtime.learning.tess import (
    ExtraInputs,
    SiteUpdate,
    Tess,
    TessLayer,
    TessReadout,
    Update,
)
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.memory.scratch import updated_patches
from edgesnn.runtime.network.build import as_rows, matrix, pooling
from edgesnn.runtime.network.records import Layer, Network, Synapses

_NOISE_LENGTH, _NOISE_SPREAD = 2048, 148  # of `_noise`
# In standard deviations of a target, so that one wild label does little. The published rule has
# no limit, so it gets one that only such a label reaches.
_ERROR_LIMIT = 2


def build_tess(
    arena: Arena,
    network: Network,
    loss: Loss,
    settings: Learning,
    rates: dict[str, float],
    *,
    published: bool = False,
) -> Tess:
    """`rates` has a learning rate for each part that learns. `published` drops the additions."""
    form, parts = arena.format, arena.model.network.parts
    inputs = {"readout": network.layers[-1].outputs, "direct": network.inputs}
    layers, readouts = [], []
    for name in filter(arena.can_learn, rates):
        rate = form.encode_learning_rate(rates[name], parts[name])
        if not rate[0]:
            continue
        if name in inputs:
            update = _update(arena, name, getattr(network, name), rate, published)
            readouts.append(TessReadout(inputs[name], update))
        else:
            index = list(parts).index(name)
            update = _update(arena, name, network.layers[index].synapses, rate, published)
            layers.append(_layer(arena, index, network.layers[index], update))
    widest = max(arena.model.network.widths)
    return Tess(
        layers=tuple(layers),
        readouts=tuple(readouts),
        block=settings.block,
        lambda_pre=form.encode_factor(settings.lambda_pre),
        lambda_post=form.encode_factor(settings.lambda_post),
        alpha_pre=form.encode(settings.alpha_pre, 0, np.int32, VALUE_LIMIT),
        alpha_post=form.encode_constant(settings.alpha_post, 0),
        height=form.encode_constant(SURROGATE_HEIGHT, FACTOR_BITS + SURROGATE_BITS - VALUE_BITS),
        gain=form.encode_constant(
            1 if published else settings.gain, FACTOR_BITS + VALUE_BITS - INPUT_BITS
        ),
        smoothing=1 if published else settings.smoothing,
        softmax=loss.softmax,
        error_limit=form.encode_value(widest + 8 if published else _ERROR_LIMIT),
        one=form.encode_value(1),
        unit_factor=form.encode_factor(1),
        no_target=form.encode_targets(np.nan),
        errors=arena["errors"],
        counters=arena["counters"],
    )


def _update(
    arena: Arena, name: str, synapses: Synapses, rate: tuple[float, int, int], published: bool
) -> Update:
    mean = arena.model.network.parts[name].input_mean * np.float32(not published)
    sums = (arena[f"{name}.{field}"] for field in ("pre", "post", "mean_scores"))
    return Update(synapses, *rate, arena.format.encode_value(mean), *sums)


def _layer(arena: Arena, index: int, layer: Layer, update: Update) -> TessLayer:
    stored, name, mean = arena.model.network.layers[index], f"layers.{index}", update.input_mean
    b, spikes = arena.format.encode(stored.b_matrix, 0, np.int8, 1), layer.spikes[1:]
    # Each neuron gets the learning signal of its window, or none if it lies in no window.
    cells = stored.geometry.b_cells
    by_neuron = b.reshape(len(b), -1, stored.channels)[:, cells] * (cells >= 0)[:, None]

    extra, by_site, extra_mean = None, None, mean[len(mean) - stored.extra_inputs :]
    if layer.recurrent is not None:
        extra = ExtraInputs(layer.spikes, extra_mean)
    if layer.convolution is not None:
        extra = ExtraInputs(layer.convolution.padding, extra_mean)
        rows = updated_patches(stored, arena.format, len(arena["errors"]))
        patches = as_rows(arena["pre_patches"], stored.fan_in + 1, rows)
        by_site = SiteUpdate(layer.convolution, patches, update.post.reshape(-1, stored.channels))
    return TessLayer(
        x=layer.inputs,
        x_mean=np.tile(mean[: stored.input_channels], stored.inputs // stored.input_channels),
        extra=extra,
        u=layer.potentials,
        v_th=layer.threshold,
        o=arena.views.get(f"{name}.b_inputs", spikes),
        b_pooling=pooling(arena, stored, stored.geometry.b_pool, False, spikes),
        b=matrix(arena, b.T),
        b_transposed=matrix(arena, by_neuron.reshape(len(b), -1)),
        last_h=arena[f"{name}.post_trace"],
        last_q=arena[f"{name}.pre_trace"],
        update=update,
        by_site=by_site,
    )


def build_replay_buffer(arena: Arena, settings: Learning) -> ReplayBuffer:
    model, rehearsal = arena.model, arena.model.rehearsal
    anchor_targets = np.ascontiguousarray(arena.format.encode_targets(rehearsal.anchor_targets))
    targets = ExampleTargets(arena["example_targets"], anchor_targets, arena["segment_targets"])
    marks = LessonMarks(arena["lesson.fresh"], arena["lesson.stale"]) if model.matching else None
    return ReplayBuffer(
        **{name: arena[name] for name in ReplayBuffer._fields if name in arena.views},
        anchors=np.ascontiguousarray(rehearsal.anchors),
        targets=targets if len(targets.latest) else None,
        marks=marks,
        whole_recordings=not model.continuous,
        delay=settings.t_l if model.continuous else model.decoding.longest_frames,
        span=rehearsal.span,
        longest=model.longest_example,
        spacing=rehearsal.spacing,
        replays=rehearsal.replays,
    )


def build_replay_settings(arena: Arena) -> ReplaySettings:
    rehearsal, jitter_bits = arena.model.rehearsal, INPUT_BITS + JITTER_BITS
    jitter = rehearsal.jitter / _NOISE_SPREAD
    return ReplaySettings(
        steps=rehearsal.steps,
        warm_up=rehearsal.warm_up,
        replays_per_block=rehearsal.replays_per_block,
        blocks_per_replay=rehearsal.blocks_per_replay,
        anchor_share=round(256 * rehearsal.anchor_share),
        jitter=arena.format.encode(jitter, jitter_bits, np.int16, VALUE_LIMIT),
        noise_table=_noise(_NOISE_LENGTH + len(jitter)),
        noise=arena["replay_noise"],
        targets=arena["replay_targets"],
    )


@functools.cache
def _noise(length: int) -> np.ndarray:
    """Bell-shaped noise that is the same on every machine: the sum of four hashed bytes."""
    mixed = np.arange(1, length + 1, dtype=np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        mixed *= np.uint32(multiplier)
        mixed ^= mixed >> np.uint32(15)
    return mixed.view(np.uint8).reshape(length, 4).sum(1, dtype=np.int16) - np.int16(510)
