"""An int8 model as C constants, taken from the runtime's own wiring so that the bits agree."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.budget import firmware
from edgesnn.export.c_arena import CArena
from edgesnn.export.c_text import Constants, number
from edgesnn.link import raw_state
from edgesnn.model import FeatureConfig, Model
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.views import Net, Neurons, Synapses
from edgesnn.runtime.wiring import wire_memory, wire_net
from edgesnn.wire import runs
from edgesnn.wire.payloads import LEARN

Struct = dict[str, Any]

_NOTICE = "/* Written by `edgesnn export --format c`. Export again instead of editing it. */\n"
_LEARNED = ("examples", "example_targets", "filled", "seen")


class CModel:
    """`header` has its sizes and settings, and `source` its arrays and its arena."""

    def __init__(self, model: Model, checksum: str) -> None:
        self._model, self._checksum = model, checksum
        self._pretrained, self._arena = Arena(model), CArena(model)
        outputs = len(model.outputs.names)
        self._nets = [
            wire_net(self._pretrained, model.learning, "rehearsal", learn, outputs)
            for learn in LEARN
        ]
        self._memory = wire_memory(self._pretrained, model.learning)

    @property
    def header(self) -> str:
        sections = {
            "The stream": self._stream_settings(),
            "The front end": self._front_end_settings(),
            "Decisions": self._decoding_settings(),
            "TESS": self._rule_settings(),
            "Rehearsal": self._rehearsal_settings(),
            "The line and the flash": self._board_settings(),
        }
        lines = [_NOTICE + "#ifndef ESN_MODEL_H\n#define ESN_MODEL_H"]
        for title, settings in sections.items():
            lines.append(f"\n/* {title} */")
            lines += [f"#define ESN_{name.upper()} ({number(x)})" for name, x in settings.items()]
        return "\n".join([*lines, "\n#endif\n"])

    @property
    def source(self) -> str:
        constants = Constants()
        description = constants.initialiser(self._description())
        return "\n".join(
            [
                _NOTICE + '#include "esn_types.h"\n',
                self._arena.definition,
                *constants.definitions,
                f"const esn_description esn_model = {description};\n",
            ]
        )

    def _stream_settings(self) -> Struct:
        model = self._model
        return {
            "channels": model.signal.channels,
            "rate_hz": float(model.signal.rate_hz or 0),
            "sample_type": runs.sample_type(model.signal.dtype),
            "width": model.front_end.width,
            "layers": len(model.network.layers),
            "outputs": len(model.outputs.names),
            "slots": model.outputs.capacity,
            "regression": model.outputs.regression,
        }

    def _front_end_settings(self) -> Struct:
        front_end, analysis = self._model.front_end, self._model.front_end.analysis
        kinds = ("level", "power", "correlation", "lead")
        return {
            "analysed": analysis is not None,
            "window": front_end.window,
            "hop": front_end.hop,
            "context": analysis.context if analysis else 1,
            "features": analysis.features if analysis else front_end.channels,
            "bands": analysis.bands.shape[1] if analysis else 0,
            **{kind: getattr(analysis, kind, False) for kind in kinds},
        }

    def _decoding_settings(self) -> Struct:
        decoding, code = self._model.decoding, self._pretrained.encoding
        return {
            "continuous": self._model.continuous,
            "decay": code.factor(decoding.decay),
            "bound": code.evidence(decoding.bound),
            "horizon": round(1 / max(1 - decoding.decay, 1e-4)),
            "typical_frames": decoding.typical_frames,
            "longest_frames": decoding.longest_frames,
            "frozen_slope": float(decoding.frozen_confidence[0]),
            "frozen_intercept": float(decoding.frozen_confidence[1]),
            "adapted_slope": float(decoding.adapted_confidence[0]),
            "adapted_intercept": float(decoding.adapted_confidence[1]),
        }

    def _rule_settings(self) -> Struct:
        names = "block lambda_pre lambda_post alpha_pre alpha_post gain smoothing error_limit"
        return {name: getattr(self._nets[-1].rule, name) for name in names.split()}

    def _rehearsal_settings(self) -> Struct:
        memory, settings = self._memory, self._model.rehearsal
        names = "settle span longest spacing steps warm_up replays replays_per_block anchor_share"
        return {
            "examples": settings.slots,
            "anchors": settings.anchors.shape[1],
            "rows": settings.rows,
            "history": settings.history,
            "look_back": self._model.look_back_frames,
            "noise_length": len(memory.noise),
            **{name: getattr(memory, name) for name in names.split()},
        }

    def _board_settings(self) -> Struct:
        model = self._model
        request_bytes, reply_bytes = firmware.message_bytes(model)
        return {
            "request_bytes": request_bytes,
            "reply_bytes": reply_bytes,
            "state_bytes": raw_state.size(model),
            "slot_bytes": firmware.record_bytes(model, model.precision),
            "saved_spans": 1 + len(self._arena.saved),
            "filled_at": raw_state.layout(model)["filled"][0],
        }

    def _description(self) -> Struct:
        arena, outputs = self._arena, self._model.outputs
        head = ["&esn_head", raw_state.head_size(self._model)]
        readouts = [name for name in ("readout", "direct") if name in self._model.network.parts]
        return {
            "checksum": "{" + ", ".join(f"{b:#04x}" for b in bytes.fromhex(self._checksum)) + "}",
            "layers": [self._layer(*each) for each in enumerate(self._nets[-1].layers)],
            **{name: self._synapses(name) for name in readouts},
            "memory": {
                **self._buffers(*_LEARNED, "history", "run_target"),
                **self._buffers("replay_targets", "replay_noise"),
                **_picked(self._memory, "anchors", "anchor_targets", "noise", "jitter"),
            },
            "front_end": self._front_end(),
            "drift": self._buffers(
                "offset", "drift.base", "drift.total", "drift.votes", "drift.progress"
            ),
            "decoding": self._buffers("evidence", "total", "recent")
            | _picked(outputs, "mean", "spread"),
            **self._buffers("frames", "events", "sums"),
            "scores": arena["errors"],
            "arena": ["&arena", "sizeof arena"],
            "saved": [head, *([arena[each.name], each.nbytes] for each in arena.saved)],
        }

    def _buffers(self, *names: str) -> Struct:
        return {name.rpartition(".")[2]: self._arena[name] for name in names}

    def _layer(self, index: int, layer: Neurons) -> Struct:
        state = ("membrane", "current", "last_spikes", "spikes", "potentials")
        return {
            "synapses": self._synapses(f"layers.{index}"),
            **_picked(layer, "inputs", "resets_to_zero", "leak", "threshold", "b_matrix"),
            "current_leak": layer.current_leak if len(layer.current_leak) else None,
            **self._buffers(*(f"layers.{index}.{x}" for x in (*state, "pre_trace", "post_trace"))),
        }

    def _synapses(self, owner: str) -> Struct:
        by_learn = [_synapses_in(net, owner) for net in self._nets]
        synapses, state = by_learn[-1], ("weights", "bias", "pre", "post", "mean_scores")
        return {
            "fan_in": synapses.weights.shape[0],
            "width": synapses.weights.shape[1],
            "pretrained_weights": synapses.weights,
            "pretrained_bias": synapses.bias,
            **_picked(synapses, "weight_shift", "centre"),
            "steps": [[each.step, each.step_shift, each.bias_shift] for each in by_learn],
            **self._buffers(*(f"{owner}.{name}" for name in state)),
        }

    def _front_end(self) -> Struct:
        front_end = self._model.front_end
        return {
            **self._buffers("window", "context", "last_valid"),
            "scratch": "arena.scratch.front_end",
            "signal_mean": self._model.signal.mean,
            **_picked(front_end, "mean", "scale", "projection"),
            **(_analysis(front_end.analysis) if front_end.analysis else {}),
        }


def _picked(holder: object, *names: str) -> Struct:
    return {name: getattr(holder, name) for name in names}


def _synapses_in(net: Net, owner: str) -> Synapses:
    kind, _, index = owner.partition(".")
    return net.layers[int(index)].synapses if index else getattr(net, kind)


def _analysis(analysis: FeatureConfig) -> Struct:
    """A band keeps only the stretch of bins that it has a share of."""
    angles = -2 * np.pi * np.arange(analysis.window) / analysis.window
    stretches = [
        (bins[0], bins[-1] + 1) if len(bins) else (0, 0)
        for bins in map(np.flatnonzero, analysis.bands.T)
    ]
    shares = [band[slice(*ends)] for band, ends in zip(analysis.bands.T, stretches, strict=True)]
    return {
        **_picked(analysis, "taper", "floor"),
        "turns": np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32),
        "band_bins": np.array(stretches, np.int32),
        "band_shares": np.concatenate(shares),
    }
