"""A model's constants, as the members of the structures in `esn_types.h`.

The fixed-point numbers come from the runtime's own records, so that the bits agree. No other file
of the C export uses the runtime.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.budget import firmware
from edgesnn.link import raw_state
from edgesnn.model import FeatureConfig, Model
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.wiring import wire_memory, wire_net
from edgesnn.wire import runs
from edgesnn.wire.payloads import LEARN

Struct = dict[str, Any]


def constants(model: Model) -> tuple[Struct, dict[str, Struct], dict[str, Struct]]:
    """Of `esn_model`, and of each `esn_synapses` and `esn_layer` by the name of its part."""
    arena, outputs, decoding = Arena(model), model.outputs, model.decoding
    nets = [wire_net(arena, model.learning, "rehearsal", x, len(outputs.names)) for x in LEARN]
    replay = wire_memory(arena, model.learning)
    synapses, layers = {}, {}
    for index, owner in enumerate(model.network.parts):
        by_learn = [[*(x.synapses for x in n.layers), n.readout, n.direct][index] for n in nets]
        rates = [[x.step, x.step_shift, x.bias_shift] for x in by_learn]
        synapses[owner] = {
            "fan_in": by_learn[-1].weights.shape[0],
            "width": by_learn[-1].weights.shape[1],
            "pretrained_weights": by_learn[-1].weights,
            "pretrained_bias": by_learn[-1].bias,
            "learning_rates": ("esn_learning_rate", rates),
            **_picked(by_learn[-1], "weight_shift centre"),
        }
    for owner, layer in zip(model.network.parts, nets[-1].layers, strict=False):
        layers[owner] = _picked(layer, "inputs resets_to_zero leak threshold b_matrix current_leak")
    rule = "block lambda_pre lambda_post alpha_pre alpha_post gain smoothing error_limit"
    schedule = "settle span longest spacing steps warm_up replays replays_per_block anchor_share"
    request_bytes, reply_bytes = firmware.message_bytes(model)
    targets = replay.anchor_targets.shape[-1]
    members = {
        "head": "&esn_regress" if outputs.regression else "&esn_classify",
        "channels": model.signal.channels,
        "width": model.front_end.width,
        "layers": len(layers),
        "outputs": len(outputs.names),
        "capacity": outputs.capacity,
        "targets": targets,
        "rate_hz": float(model.signal.rate_hz or 0),
        "front_end": {
            "signal_mean": model.signal.mean,
            **_picked(model.front_end, "window hop mean scale projection"),
            **_features(model.front_end.analysis, model.signal.channels),
        },
        "decoding": {
            "continuous": model.continuous,
            "decay": arena.encoding.factor(decoding.decay),
            "bound": arena.encoding.evidence(decoding.bound),
            "horizon": round(1 / max(1 - decoding.decay, 1e-4)),
            "frozen_confidence": list(decoding.frozen_confidence),
            "adapted_confidence": list(decoding.adapted_confidence),
            **_picked(decoding, "typical_frames longest_frames"),
            **_picked(outputs, "mean spread"),
        },
        "rule": _picked(nets[-1].rule, rule),
        "rehearsal": {
            "groups": len(replay.filled),
            "examples": model.rehearsal.slots,
            "anchors": replay.anchors.shape[1],
            "look_back": model.look_back_frames,
            "recent_examples": len(replay.recent_examples),
            "noise_length": len(replay.noise),
            "anchor_frames": replay.anchors,
            **_picked(model.rehearsal, "rows history"),
            **_picked(replay, f"{schedule} anchor_targets noise jitter"),
        },
        "sample_type": runs.sample_type(model.signal.dtype),
        "request_bytes": request_bytes,
        "reply_bytes": reply_bytes,
        "decision_bytes": 2 + (4 * targets or 10),
        "state_bytes": raw_state.size(model),
        "filled_offset": raw_state.layout(model)["filled"][0],
    }
    return members, synapses, layers


def _picked(holder: object, names: str) -> Struct:
    return {name: getattr(holder, name) for name in names.split()}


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
        **_picked(config, "features level power correlation lead taper floor"),
    }
