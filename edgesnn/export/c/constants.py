"""A model's constants, as the members of the structures in `esn_types.h`.

The fixed-point numbers come from the runtime's own records, so that the bits agree. No other file
of the C export reads those records.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.budget import firmware
from edgesnn.frontend.stuck import frames_until_stuck, watched_channels
from edgesnn.link import raw_state
from edgesnn.model import FeatureConfig, Matching, Model
from edgesnn.model.fixed_point import VALUE_BITS
from edgesnn.runtime.engines.arithmetic.integers import GOLDEN
from edgesnn.runtime.heads import head_for
from edgesnn.runtime.learning.build import build_replay_buffer, build_replay_settings, build_tess
from edgesnn.runtime.learning.drift import can_drift, loudness_of
from edgesnn.runtime.learning.lessons import period_of
from edgesnn.runtime.learning.rules import RULES
from edgesnn.runtime.learning.templates import share_priors
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.memory.plan import plan
from edgesnn.runtime.network.build import build_network
from edgesnn.runtime.state.learned_state import tensor_limits
from edgesnn.wire import runs
from edgesnn.wire.payloads import LEARN

Struct = dict[str, Any]


def constants(model: Model) -> tuple[Struct, dict[str, Struct], dict[str, Struct]]:
    """Of `esn_model`, and of each `esn_synapses` and `esn_layer` by the name of its part."""
    arena, head = Arena(model, plan(model)), head_for(model)
    outputs, decoding, form = model.outputs, model.decoding, arena.format
    network = build_network(arena)
    tess = build_tess(arena, network, head.loss, model.learning, {})
    buffer = build_replay_buffer(arena, model.learning)
    replay = build_replay_settings(arena)
    rates = [{} if x == "none" else RULES["rehearsal"].learning_rates(model, x) for x in LEARN]
    synapses, layers = {}, {}
    records = [*(layer.synapses for layer in network.layers), network.readout, network.direct]
    for (name, part), record in zip(
        model.network.parts.items(), filter(None, records), strict=True
    ):
        own_rates = (each.get(name, 0) * arena.can_learn(name) for each in rates)
        encoded = [list(form.encode_learning_rate(rate, part)) for rate in own_rates]
        synapses[name] = {
            "fan_in": record.weights.values.shape[0],
            "width": record.weights.values.shape[1],
            "pretrained_weights": record.weights.values,
            "pretrained_bias": record.bias,
            "learning_rates": ("esn_learning_rate", encoded),
            "weight_shift": record.weight_shift,
            "centre": form.encode_value(part.input_mean),
            "rows_by_hash": _rows_by_hash(*record.weights.values.shape),
        }
    for name, stored, layer in zip(synapses, model.network.layers, network.layers, strict=False):
        layers[name] = {
            **_fields(stored, "inputs b_matrix"),
            **_fields(layer, "resets_to_zero leak threshold"),
            "current_leak": layer.synaptic and layer.synaptic.leak,
        }
    rule = "block lambda_pre lambda_post alpha_pre alpha_post gain smoothing error_limit"
    request_bytes, reply_bytes = firmware.message_bytes(model)
    limits = [
        [raw_state.offset(model, name), arena[name].size, highest]
        for name, highest in tensor_limits(model).items()
    ]
    members = {
        "head": f"&esn_{outputs.task}",
        "channels": model.signal.channels,
        "width": model.front_end.width,
        "layers": len(layers),
        "outputs": len(outputs.names),
        "capacity": outputs.capacity,
        "targets": head.loss.targets,
        "rate_hz": float(model.signal.rate_hz or 0),
        "follows_drift": can_drift(model),
        "front_end": {
            "signal_mean": model.signal.mean,
            "watched": watched_channels(model).astype(np.uint8),
            "frames_until_stuck": frames_until_stuck(model),
            **_fields(model.front_end, "window hop mean scale projection"),
            **_features(model.front_end.analysis, model.signal.channels),
        },
        "decoding": {
            "continuous": model.continuous,
            "decay": form.encode_factor(decoding.decay),
            "bound": form.encode_constant(decoding.bound, VALUE_BITS),
            "horizon": round(1 / max(1 - decoding.decay, 1e-4)),
            "frozen_confidence": list(decoding.frozen_confidence),
            "adapted_confidence": list(decoding.adapted_confidence),
            **_fields(decoding, "typical_frames longest_frames"),
            **_fields(outputs, "mean spread"),
        },
        "rule": _fields(tess, rule),
        "rehearsal": {
            "groups": head.loss.groups,
            "examples": model.rehearsal.slots,
            "anchors": buffer.anchors.shape[1],
            "look_back": model.look_back_frames,
            "recent_examples": len(buffer.recent_examples),
            "noise": replay.noise_table,
            "noise_length": len(replay.noise_table),
            "anchor_frames": buffer.anchors,
            "anchor_targets": buffer.targets and buffer.targets.anchors,
            **_fields(model.rehearsal, "rows history"),
            **_fields(buffer, "delay span longest spacing replays"),
            **_fields(replay, "steps warm_up replays_per_block anchor_share jitter"),
        },
        "loudness": loudness_of(model)._asdict(),
        "sample_type": runs.sample_type(model.signal.dtype),
        "request_bytes": request_bytes,
        "reply_bytes": reply_bytes,
        "decision_bytes": head.wire_record().itemsize,
        "state_bytes": raw_state.size(model),
        "limits": ("esn_limit", [*limits, [0, 0, 0]]),
    }
    if model.matching:
        members["matching"] = _matching(model, model.matching)
    return members, synapses, layers


def _fields(holder: object, names: str) -> Struct:
    return {name: getattr(holder, name) for name in names.split()}


def _rows_by_hash(fan_in: int, width: int) -> np.ndarray:
    """A weight's dither is its position times a constant, plus a seed, modulo 2 ** 32."""
    hashes = np.arange(0, fan_in * width, width, dtype=np.uint32) * np.uint32(GOLDEN)
    return np.argsort(hashes).astype(np.uint16)


def _matching(model: Model, matching: Matching) -> Struct:
    inputs, dimensions = matching.projection.shape
    return {
        "matcher": "&esn_lessons",
        "inputs": inputs,
        "dimensions": dimensions,
        "prototypes_per_class": matching.prototypes.shape[1],
        "period": period_of(model.decoding.typical_frames),
        "axes": matching.projection.T,
        "share_priors": share_priors(matching, model.outputs.capacity),
        **_fields(matching, "parts prototypes"),
    }


def _features(config: FeatureConfig | None, channels: int) -> Struct:
    """A band stores only the range of bins that it has a share of."""
    if config is None:
        return {"features": channels, "stacked": 1}
    angles = -2 * np.pi * np.arange(config.window) / config.window
    used = map(np.flatnonzero, config.bands.T)
    ranges = [(bins[0], bins[-1] + 1) if len(bins) else (0, 0) for bins in used]
    return {
        "windowed": True,
        "stacked": config.context,
        "bands": len(ranges),
        "twiddles": np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32),
        "band_bins": np.array(ranges, np.int32),
        "band_shares": np.concatenate([np.trim_zeros(band) for band in config.bands.T]),
        **_fields(config, "features level power correlation lead taper floor"),
    }
