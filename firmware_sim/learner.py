"""What a learning board does for each request, on the Python runtime."""

from __future__ import annotations

import struct
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.link import payloads, raw_state, runs
from edgesnn.link.packets import OVERHEAD, Kind
from edgesnn.link.payloads import U16, U32, Identity, Refusal
from edgesnn.model.bundle import Bundle
from edgesnn.runtime import Decisions, Runtime
from firmware_sim.flash import Flash
from firmware_sim.slots import FlashFailed, Slots

_REQUEST_BYTES, _REPLY_BYTES = 1024, 512
_NEED_A_STREAM = range(Kind.SAMPLES, Kind.SAVE + 1)
_NOTHING = struct.Struct("")
_NAME = struct.Struct(f"{payloads.NAME_BYTES}s")


class Refuse(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def _require(condition: object, otherwise: Refusal) -> None:
    if not condition:
        raise Refuse(otherwise)


class Learner:
    """Making one is a power-on: it knows only its bundle and its flash."""

    def __init__(self, bundle: Bundle, flash: Flash, engine: str = "numpy") -> None:
        self._bundle, self._engine = bundle, engine
        self._model = model = bundle.model
        self._state_bytes = raw_state.size(model)
        self._slots = Slots(flash, bytes.fromhex(bundle.checksum), self._state_bytes)
        self._record = payloads.decision_record(model.outputs)
        self._targets = model.outputs.capacity if model.outputs.regression else 0
        widest = max(4 * model.signal.channels, model.front_end.width) + 4 * self._targets
        self.request_bytes = max(_REQUEST_BYTES, OVERHEAD + 5 + widest)  # a type, a run's head
        self._reply_room = max(_REPLY_BYTES - OVERHEAD, 2 * self._record.itemsize)
        self._pushed: int | None = None  # bytes so far, while a push is under way
        self.damaged = self.repeated = 0
        self._load()

    def work(self, kind: int, payload: bytes) -> bytes:
        """The reply's payload. Raises `Refuse`."""
        if kind not in (Kind.PUSH, Kind.COMMIT):
            self._pushed = None
        _require(kind in _HANDLERS, Refusal.UNSUPPORTED)
        _require(self._is_open or kind not in _NEED_A_STREAM, Refusal.OUT_OF_ORDER)
        handler, layout = _HANDLERS[kind]
        try:
            return handler(self, *(layout.unpack(payload) if layout else [payload])) or b""
        except (struct.error, ValueError, IndexError, EdgeSNNError):
            raise Refuse(Refusal.MALFORMED) from None
        except FlashFailed:
            raise Refuse(Refusal.FLASH_FAILED) from None

    def _load(self, **options: Any) -> None:
        self.runtime = Runtime(
            self._model, engine=self._engine, checksum=self._bundle.checksum, **options
        )
        self._is_open = False
        self._slots.load(self._adopt)

    def _adopt(self, raw: bytes) -> bool:
        try:
            state = raw_state.unpack(self._model, self._bundle.checksum, raw)
            self.runtime.restore(state, Path("flash"))
        except EdgeSNNError:
            return False
        return True

    def _raw_state(self) -> bytes:
        return raw_state.pack(self._model, self.runtime.state())

    def _hello(self) -> bytes:
        model = self._model
        identity = Identity(
            bundle=bytes.fromhex(self._bundle.checksum),
            request_bytes=self.request_bytes,
            reply_bytes=self._reply_room + OVERHEAD,
            channels=model.signal.channels,
            width=model.front_end.width,
            hop=model.front_end.hop,
            slots=model.outputs.capacity,
            sample_type=runs.sample_type(model.signal.dtype),
            regression=model.outputs.regression,
            look_back_frames=min(model.look_back_frames, 0xFFFF),
            rate_hz=model.signal.rate_hz or 0,
            state_bytes=self._state_bytes,
            generation=self._slots.generation,
            arena_bytes=self.runtime.arena.plan.nbytes,
        )
        return payloads.IDENTITY.pack(*identity)

    def _open(self, learn: int, marks: int, pretrained: int) -> None:
        _require(pretrained <= 1, Refusal.MALFORMED)
        self._load(learn=payloads.LEARN[learn], marks_recordings=payloads.MARKS[marks])
        if pretrained:
            self.runtime.reset()
        self._is_open = True

    def _samples(self, payload: bytes) -> bytes:
        given = runs.unpack(payload[1:], payload[0], self._model.signal.channels, self._targets)
        return self._feed(self.runtime.process, given, self._model.front_end.hop)

    def _frames(self, payload: bytes) -> bytes:
        given = runs.unpack(payload, 1, self._model.front_end.width, self._targets)
        return self._feed(self.runtime.process_frames, given, 1)

    def _feed(self, process: Callable[..., Decisions], given: list[runs.Run], hop: int) -> bytes:
        count = sum(len(run.values) for run in given)
        _require(all(run.label < len(self.runtime.names) for run in given), Refusal.NO_SUCH_CLASS)
        most = hop * (self._reply_room // self._record.itemsize)
        _require(count <= most, Refusal.REPLY_TOO_LONG)
        parts = []
        for infer_only, group in groupby(given, lambda run: run.label == runs.INFER_ONLY):
            alike = list(group)
            values = np.concatenate([run.values for run in alike])
            labels = np.concatenate([run.labels(self._targets) for run in alike])
            parts.append(process(values, None if infer_only else labels))
        return b"".join(map(self._records, parts))

    def _records(self, decisions: Decisions) -> bytes:
        records = np.empty(len(decisions), self._record)
        back, *fields = self._record.names or ()
        records[back] = self.runtime.samples - 1 - decisions.sample
        for field in fields:
            records[field] = getattr(decisions, field)
        return records.tobytes()

    def _end_recording(self) -> bytes:
        return self._records(self.runtime.end_recording())

    def _label_past(self, label: int, begins: int, ends: int) -> None:
        _require(label < len(self.runtime.names), Refusal.NO_SUCH_CLASS)
        rate = self._model.signal.samples_per_unit
        self.runtime.label_past(label, begins / rate, ending=ends / rate)

    def _add_class(self, name: bytes) -> bytes:
        _require(len(self.runtime.names) < self._model.outputs.capacity, Refusal.NO_SUCH_CLASS)
        return U16.pack(self.runtime.add_class(raw_state.unpack_name(name)))

    def _consolidate(self) -> None:
        self.runtime.consolidate()

    def _save(self) -> bytes:
        self._slots.save(self._raw_state())
        return U32.pack(self._slots.generation)

    def _statistics(self) -> bytes:
        runtime, counters = self.runtime, self.runtime.arena["counters"][0]
        counts = (runtime.samples, counters["clock"], runtime.gaps, counters["pending_replays"])
        counts_of_line = (self.damaged, self.repeated)
        return payloads.STATISTICS.pack(*(int(n) % 2**32 for n in (*counts, *counts_of_line)))

    def _pull(self, offset: int, length: int) -> bytes:
        _require(offset + length <= self._state_bytes, Refusal.MALFORMED)
        _require(length <= self._reply_room, Refusal.REPLY_TOO_LONG)
        return self._raw_state()[offset : offset + length]

    def _push(self, payload: bytes) -> None:
        (offset,), data = U32.unpack_from(payload), payload[U32.size :]
        end = offset + len(data)
        _require(offset in (0, self._pushed), Refusal.OUT_OF_ORDER)
        is_whole = end < self._state_bytes and end % payloads.FLASH_UNIT == 0
        _require(is_whole or end == self._state_bytes, Refusal.MALFORMED)
        if offset == 0:
            self._slots.erase_spare()
        self._slots.write_spare(offset, data)
        self._pushed = end

    def _commit(self, crc: int) -> bytes:
        pushed, self._pushed = self._pushed, None
        _require(pushed == self._state_bytes, Refusal.OUT_OF_ORDER)
        _require(self._slots.spare_has(crc), Refusal.UNFIT_STATE)
        self._slots.seal_spare()
        generation = self._slots.generation
        self._load()
        _require(self._slots.generation == generation, Refusal.UNFIT_STATE)
        return U32.pack(generation)


# With the layout of each payload, or None where its length varies.
_HANDLERS: dict[int, tuple[Callable[..., bytes | None], struct.Struct | None]] = {
    Kind.HELLO: (Learner._hello, _NOTHING),
    Kind.OPEN: (Learner._open, payloads.OPEN),
    Kind.SAMPLES: (Learner._samples, None),
    Kind.FRAMES: (Learner._frames, None),
    Kind.END_RECORDING: (Learner._end_recording, _NOTHING),
    Kind.LABEL_PAST: (Learner._label_past, payloads.LATE_LABEL),
    Kind.ADD_CLASS: (Learner._add_class, _NAME),
    Kind.CONSOLIDATE: (Learner._consolidate, _NOTHING),
    Kind.SAVE: (Learner._save, _NOTHING),
    Kind.STATISTICS: (Learner._statistics, _NOTHING),
    Kind.PULL: (Learner._pull, payloads.PULL),
    Kind.PUSH: (Learner._push, None),
    Kind.COMMIT: (Learner._commit, U32),
}
