"""What a learning board does for each request, on the Python runtime."""

from __future__ import annotations

import struct
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.link import raw_state
from edgesnn.model.bundle import Bundle
from edgesnn.runtime import Decisions, Runtime
from edgesnn.runtime.heads import head_for
from edgesnn.wire import payloads, runs
from edgesnn.wire.packets import OVERHEAD, Kind
from edgesnn.wire.payloads import U16, U32, Identity, Refusal
from firmware_sim.flash import Flash, FlashFailed, Slots

_REQUEST_BYTES, _REPLY_BYTES = 1024, 512
_NEED_A_STREAM = range(Kind.SAMPLES, Kind.SAVE + 1)
_NOTHING = struct.Struct("")
_NAME = struct.Struct(f"{payloads.NAME_BYTES}s")


class RequestRefused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def _require(condition: object, otherwise: Refusal) -> None:
    if not condition:
        raise RequestRefused(otherwise)


class RequestHandler:
    """A new one is a board after power-on, whose only state is its flash."""

    def __init__(self, bundle: Bundle, flash: Flash, engine: str = "numpy") -> None:
        self._bundle, self._engine = bundle, engine
        self._model = model = bundle.model
        self._state_bytes = raw_state.size(model)
        self._slots = Slots(flash, bytes.fromhex(bundle.checksum), self._state_bytes)
        head = head_for(model)
        self._record, self._targets = head.wire_record(), head.loss.targets
        widest = max(4 * model.signal.channels, model.front_end.width) + 4 * self._targets
        self.request_bytes = max(_REQUEST_BYTES, OVERHEAD + 5 + widest)  # sample type, run header
        self._max_reply = max(_REPLY_BYTES - OVERHEAD, 2 * self._record.itemsize)
        self._pushed: int | None = None  # bytes so far, while a push is under way
        self.damaged = self.repeated = 0
        self._load()

    def handle(self, kind: int, payload: bytes) -> bytes:
        """The reply's payload. Raises `RequestRefused`."""
        if kind not in (Kind.PUSH, Kind.COMMIT):
            self._pushed = None
        _require(kind in _HANDLERS, Refusal.UNSUPPORTED)
        _require(self._is_open or kind not in _NEED_A_STREAM, Refusal.OUT_OF_ORDER)
        method, layout = _HANDLERS[kind]
        try:
            return method(self, *(layout.unpack(payload) if layout else [payload])) or b""
        except (struct.error, ValueError, IndexError, EdgeSNNError):
            raise RequestRefused(Refusal.MALFORMED) from None
        except FlashFailed:
            raise RequestRefused(Refusal.FLASH_FAILED) from None

    def _load(self, **options: Any) -> None:
        self.runtime = Runtime(
            self._model, engine=self._engine, checksum=self._bundle.checksum, **options
        )
        self._is_open = False
        self._slots.load(self._try_restore)

    def _try_restore(self, raw: bytes) -> bool:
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
            reply_bytes=self._max_reply + OVERHEAD,
            channels=model.signal.channels,
            width=model.front_end.width,
            hop=model.front_end.hop,
            capacity=model.outputs.capacity,
            sample_type=runs.sample_type(model.signal.dtype),
            has_targets=bool(self._targets),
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
        received = runs.unpack(payload[1:], payload[0], self._model.signal.channels, self._targets)
        return self._process_runs(self.runtime.process, received, self._model.front_end.hop)

    def _frames(self, payload: bytes) -> bytes:
        received = runs.unpack(payload, 1, self._model.front_end.width, self._targets)
        return self._process_runs(self.runtime.process_frames, received, 1)

    def _process_runs(
        self, process: Callable[..., Decisions], received: list[runs.Run], hop: int
    ) -> bytes:
        count = sum(len(run.values) for run in received)
        _require(
            all(run.label < len(self.runtime.names) for run in received), Refusal.NO_SUCH_CLASS
        )
        max_samples = hop * (self._max_reply // self._record.itemsize)
        _require(count <= max_samples, Refusal.REPLY_TOO_LONG)
        parts = []
        for infer_only, group in groupby(received, lambda run: run.label == runs.INFER_ONLY):
            same_kind = list(group)
            values = np.concatenate([run.values for run in same_kind])
            labels = np.concatenate([run.labels(self._targets) for run in same_kind])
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
        _require(self.runtime.learn != "none", Refusal.MALFORMED)
        rate = self._model.signal.samples_per_unit
        self.runtime.label_past(label, begins / rate, ending=ends / rate)

    def _add_class(self, field: bytes) -> bytes:
        name, names = raw_state.unpack_name(field), self.runtime.names
        is_known = name.casefold() in map(str.casefold, names)
        _require(is_known or len(names) < self._model.outputs.capacity, Refusal.NO_SUCH_CLASS)
        return U16.pack(self.runtime.add_class(name))

    def _consolidate(self) -> None:
        self.runtime.consolidate()

    def _save(self) -> bytes:
        self._slots.save(self._raw_state())
        return U32.pack(self._slots.generation)

    def _statistics(self) -> bytes:
        runtime, counters = self.runtime, self.runtime.arena["counters"][0]
        counts = (runtime.samples, counters["clock"], runtime.gaps, counters["pending_replays"])
        line_counts = (self.damaged, self.repeated)
        return payloads.STATISTICS.pack(*(int(n) % 2**32 for n in (*counts, *line_counts)))

    def _pull(self, offset: int, length: int) -> bytes:
        _require(offset + length <= self._state_bytes, Refusal.MALFORMED)
        _require(length <= self._max_reply, Refusal.REPLY_TOO_LONG)
        return self._raw_state()[offset : offset + length]

    def _push(self, payload: bytes) -> None:
        (offset,), data = U32.unpack_from(payload), payload[U32.size :]
        end = offset + len(data)
        _require(offset in (0, self._pushed), Refusal.OUT_OF_ORDER)
        is_aligned = end < self._state_bytes and end % payloads.FLASH_UNIT == 0
        _require(is_aligned or end == self._state_bytes, Refusal.MALFORMED)
        if offset == 0:
            self._slots.erase_spare()
        self._slots.write_spare(offset, data)
        self._pushed = end

    def _commit(self, crc: int) -> bytes:
        pushed, self._pushed = self._pushed, None
        _require(pushed == self._state_bytes, Refusal.OUT_OF_ORDER)
        _require(self._slots.spare_matches_crc(crc), Refusal.INVALID_STATE)
        self._slots.commit_spare()
        generation = self._slots.generation
        self._load()
        _require(self._slots.generation == generation, Refusal.INVALID_STATE)
        return U32.pack(generation)


# With the layout of each payload, or None where its length varies.
_HANDLERS: dict[int, tuple[Callable[..., bytes | None], struct.Struct | None]] = {
    Kind.HELLO: (RequestHandler._hello, _NOTHING),
    Kind.OPEN: (RequestHandler._open, payloads.OPEN),
    Kind.SAMPLES: (RequestHandler._samples, None),
    Kind.FRAMES: (RequestHandler._frames, None),
    Kind.END_RECORDING: (RequestHandler._end_recording, _NOTHING),
    Kind.LABEL_PAST: (RequestHandler._label_past, payloads.LATE_LABEL),
    Kind.ADD_CLASS: (RequestHandler._add_class, _NAME),
    Kind.CONSOLIDATE: (RequestHandler._consolidate, _NOTHING),
    Kind.SAVE: (RequestHandler._save, _NOTHING),
    Kind.STATISTICS: (RequestHandler._statistics, _NOTHING),
    Kind.PULL: (RequestHandler._pull, payloads.PULL),
    Kind.PUSH: (RequestHandler._push, None),
    Kind.COMMIT: (RequestHandler._commit, U32),
}
