"""Rehearsal: TESS on the examples of the replay buffer, one class after another in turn."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from numpy import ndarray

from edgesnn.runtime.engines import arithmetic as a
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.jit import elementwise, kernel
from edgesnn.runtime.learning.replay_buffer import NEWEST, ReplayBuffer
from edgesnn.runtime.learning.rng import random_below
from edgesnn.runtime.learning.tess import Tess, accumulate_update, apply_updates, reset_traces
from edgesnn.runtime.network.forward import forward, reset_state
from edgesnn.runtime.network.records import REPLAY, Network

_FULL = 256  # shares are in 256ths
_LEAST_JITTER = 77  # before any class has been taught
_OLDER_DIVISOR = 4  # of the learning rate, for a real-valued example that is not the newest
_dequantize, _scale_noise = elementwise(a.dequantize), elementwise(a.scale_noise)


class ReplaySettings(NamedTuple):
    """`edgesnn.model.Rehearsal` describes them."""

    steps: int
    warm_up: int
    replays_per_block: int
    blocks_per_replay: int
    anchor_share: int  # in 256ths
    jitter: Annotated[ndarray, "value[width]"]
    noise_table: Annotated[ndarray, "int16[entries]"]
    noise: Annotated[ndarray, "value[width]"]  # scratch
    targets: Annotated[ndarray, "total[block, capacity]"]  # scratch


@kernel
def rehearse(
    network: Network, tess: Tess, buffer: ReplayBuffer, settings: ReplaySettings, most: int
) -> None:
    """Makes up to `most` of the pending replays.

    For classes, the learning rate falls with the number that is left. Real-valued targets have to
    track a drifting sensor, which old examples would hold back. So each new one is replayed once,
    and then an older one at a lower rate.
    """
    counters, targets = buffer.counters[0], buffer.targets
    groups = counters["outputs"] if targets is None else 1
    anchored = len(buffer.anchors) if buffer.anchors.shape[1] else 0
    taught = 0
    for group in range(groups):
        if anchored <= group < len(buffer.anchors) and not buffer.filled[group]:
            return  # this class has no example yet, so replay would erase it
        taught += buffer.filled[group] > 0
    # Noise widens a class at the cost of the others. So the taught classes get less of it while
    # others have only their anchors.
    taught_jitter = _LEAST_JITTER + (_FULL - _LEAST_JITTER) * taught // groups

    for _ in range(min(most, counters["pending_replays"])):
        group, pending = counters["replayed"] % groups, counters["pending_replays"]
        counters["pending_replays"] -= 1
        counters["replayed"] += 1
        filled, is_newest = int(buffer.filled[group]), targets is not None and pending % 2 == 0
        use_anchor = group < anchored and not is_newest
        if use_anchor and filled:
            use_anchor = random_below(buffer.counters, _FULL) < settings.anchor_share
        if not (use_anchor or filled):
            continue
        examples = buffer.anchors[group] if use_anchor else buffer.examples[group, :filled]
        slot = NEWEST if is_newest else random_below(buffer.counters, len(examples))

        _sample_noise(settings, taught_jitter if filled else _FULL, buffer.counters)
        rate = (pending, buffer.replays)
        if targets is not None:
            rate = (1, 1 if is_newest else _OLDER_DIVISOR)

        reset_state(network, REPLAY)
        reset_traces(tess)
        for first in range(0, settings.steps, tess.block):
            count = min(tess.block, settings.steps - first)
            y, scores = settings.targets[:count], tess.errors[:count]
            if targets is None:
                p.copy(0, y)
                p.copy(tess.one, y[:, group])
            else:
                p.copy((targets.anchors if use_anchor else targets.examples)[group, slot], y)
            p.copy(tess.no_target, y[: max(settings.warm_up - first, 0)])
            _run_steps(network, settings, examples[slot], first, scores)
            accumulate_update(tess, scores, y, 0, first)
            if first + count > settings.warm_up:
                apply_updates(tess, rate[0], rate[1])


@kernel
def score_examples(
    network: Network,
    settings: ReplaySettings,
    examples: Annotated[ndarray, "int8[examples, rows, width]"],
    scores: Annotated[ndarray, "total[examples, steps, capacity]"],
) -> None:
    """Runs examples as replays do, without noise and without learning."""
    p.copy(0, settings.noise)
    for index in range(len(examples)):
        reset_state(network, REPLAY)
        for first in range(0, settings.steps, len(settings.targets)):
            block = scores[index][first : first + len(settings.targets)]
            _run_steps(network, settings, examples[index], first, block)


@kernel
def _run_steps(
    network: Network, settings: ReplaySettings, example: ndarray, first: int, scores: ndarray
) -> None:
    """The steps from `first` on. The example's rows are stretched over all the steps."""
    for t in range(len(scores)):
        row = (first + t) * len(example) // settings.steps
        _dequantize(settings.noise, example[row], network.inputs[t])
    forward(network, REPLAY, scores)


@kernel
def _sample_noise(settings: ReplaySettings, strength: int, counters: ndarray) -> None:
    width = len(settings.jitter)
    start = random_below(counters, len(settings.noise_table) - width)
    sign = 2 * random_below(counters, 2) - 1
    noise = settings.noise_table[start : start + width]
    _scale_noise(settings.jitter, noise, sign * strength, settings.noise)
