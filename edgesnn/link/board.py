"""A learning board at the end of a serial line, with the methods of a `Runtime`."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.frontend import Framer, StuckChannels
from edgesnn.link import raw_state
from edgesnn.link.session import Session
from edgesnn.model.bundle import Bundle
from edgesnn.runtime import Decisions, Runtime, inputs
from edgesnn.runtime.heads import head_for
from edgesnn.runtime.learning.lessons import named_findings
from edgesnn.runtime.state.learned_state import State
from edgesnn.wire import payloads, runs
from edgesnn.wire.packets import OVERHEAD, Kind
from edgesnn.wire.payloads import Identity, Statistics
from edgesnn.wire.port import Port

_MAX_UNSAVED_BYTES = 64 << 20  # of requests that are logged, in case the board restarts
_FRAMED_AT_ONCE = 1 << 14  # samples, which bounds the temporary arrays


@contextlib.contextmanager
def connect(address: str, bundle: Bundle) -> Iterator[RemoteRuntime]:
    """Connects to the board at `address`, which must run this bundle."""
    with contextlib.closing(Port(address)) as port:
        yield RemoteRuntime(port, bundle)


class RemoteRuntime:
    """Its stream methods answer as `Runtime`'s do, once `open` has started a stream.

    `pull`, `push` and `statistics` need no stream.
    """

    engine, rule = "board", "rehearsal"

    def __init__(self, port: Port, bundle: Bundle) -> None:
        self.port, self.model, self.checksum = port, bundle.model, bundle.checksum
        self.head, self.look_back = head_for(self.model), self.model.look_back
        self._session = Session(port, bundle.checksum)
        self._record = self.head.wire_record()
        self._max_request = self.identity.request_bytes - OVERHEAD
        self._max_reply = self.identity.reply_bytes - OVERHEAD
        self._marks: bool | None = None
        self.learn, self._unsure_below = "none", 0.0
        self._start_counting()
        if self.identity.state_bytes != raw_state.size(self.model):
            raise EdgeSNNError(
                f"{port.name}: the board's state layout differs from this edgesnn's. "
                "Export the firmware again."
            )
        self.names = raw_state.unpack_names(self.model, self.pull_buffer("head"))

    @property
    def identity(self) -> Identity:
        return self._session.identity

    @property
    def gaps(self) -> int:
        return self._framer.gaps

    @property
    def stuck_channels(self) -> tuple[int, ...]:
        return self._stuck.now

    @property
    def ever_stuck_channels(self) -> tuple[int, ...]:
        return self._stuck.ever

    @property
    def unsure_below(self) -> float:
        return self._unsure_below

    @unsure_below.setter
    def unsure_below(self, confidence: float) -> None:
        inputs.check_unsure_below(confidence, self.names)
        self._unsure_below = confidence

    @property
    def findings(self) -> dict[str, dict[str, int]]:
        counts = self.pull_buffer("lesson.findings") if self.model.matching else ()
        return named_findings(counts, self.names)

    def open(
        self,
        *,
        learn: str = "all",
        marks_recordings: bool | None = None,
        unsure_below: float = 0.0,
        pretrained: bool = False,
    ) -> None:
        """Starts a stream from the state in the board's flash, or from the `pretrained` model."""
        check_choice("learn", learn, payloads.LEARN)
        self.unsure_below = unsure_below
        self.learn, self._marks = learn, marks_recordings
        self._start_counting()
        self._session.set_checkpoint()
        self._session.change(*self._open_request(pretrained))
        self.names = raw_state.unpack_names(self.model, self.pull_buffer("head"))

    def process(self, samples: ArrayLike, labels: ArrayLike | None = None) -> Decisions:
        x = inputs.as_samples(samples, self.model)
        y, values = self._wire_labels(labels, len(x)), runs.to_smallest_type(x)
        sample_type = bytes([values.itemsize])
        decisions = self._send_runs(Kind.SAMPLES, sample_type, values, y, self.identity.hop)
        for start in range(0, len(x), _FRAMED_AT_ONCE):
            self._framer.process(x[start : start + _FRAMED_AT_ONCE])
        return decisions

    def process_frames(self, frames: np.ndarray, labels: ArrayLike | None = None) -> Decisions:
        inputs.check_int8_frames(frames, self.model)
        return self._send_runs(Kind.FRAMES, b"", frames, self._wire_labels(labels, len(frames)), 1)

    def end_recording(self) -> Decisions:
        self._framer.end_recording()
        return self._decisions(self._send(Kind.END_RECORDING))

    def label_past(self, label: int | str, seconds: float, *, ending: float = 0.0) -> None:
        index, begins, ends = inputs.late_label(self.model, self.names, label, seconds, ending)
        if self.learn == "none":
            raise EdgeSNNError("Late labels need the rehearsal rule, and a runtime that learns.")
        if ends < begins:
            self._session.change(Kind.LABEL_PAST, payloads.LATE_LABEL.pack(index, begins, ends))

    def add_class(self, name: str) -> int:
        if (index := inputs.index_to_add(name, self.names, self.model.outputs)) < len(self.names):
            return index
        self._session.change(Kind.ADD_CLASS, raw_state.pack_name(name))
        self.names = (*self.names, name)
        return index

    def consolidate(self) -> None:
        self._send(Kind.CONSOLIDATE)

    def save(self, *, consolidate: bool = True) -> None:
        """Writes the learned state to the board's flash."""
        if consolidate:
            self.consolidate()
        self._session.save(Kind.SAVE)
        self._session.set_checkpoint(self._open_request(pretrained=False))

    def pull(self) -> State:
        """What the board has learned, whether it has saved that or not."""
        state = raw_state.unpack(self.model, self.checksum, self._pull(self.identity.state_bytes))
        self._validate_state(state, Path(self.port.name))
        return state

    def pull_buffer(self, name: str) -> np.ndarray:
        """One field of `raw_state.layout`, which is quicker than all of them."""
        field = raw_state.layout(self.model)[name]
        raw = self._pull(field.itemsize, raw_state.offset(self.model, name))
        return np.frombuffer(raw, field.base).reshape(field.shape)

    def push(self, state: State, source: Path = Path("state")) -> None:
        """Replaces the board's state, in RAM and flash, atomically. It ends the stream."""
        self._validate_state(state, source)
        raw = raw_state.pack(self.model, state)
        room = self._max_request - payloads.U32.size
        piece_bytes = room - room % payloads.FLASH_UNIT
        for at in range(0, len(raw), piece_bytes):
            self._session.change(Kind.PUSH, payloads.U32.pack(at) + raw[at : at + piece_bytes])
        self._session.save(Kind.COMMIT, payloads.U32.pack(zlib.crc32(raw)))
        self.names = state.names

    def statistics(self) -> Statistics:
        return Statistics.unpack(self._session.request(Kind.STATISTICS))

    def line_faults(self) -> dict[str, int]:
        """Counts of the serial errors that were recovered from since `connect`."""
        return {**self._session.faults, "unplugged": self.port.unplugged}

    def _start_counting(self) -> None:
        """The host frames the samples too, as no reply names a stuck channel."""
        model, self.samples, self._stuck = self.model, 0, StuckChannels(self.model)
        self._framer = Framer(model.signal, model.front_end.analysis, watch=self._stuck.add)

    def _validate_state(self, state: State, source: Path) -> None:
        Runtime(self.model, engine="numpy", checksum=self.checksum).restore(state, source)

    def _open_request(self, pretrained: bool) -> tuple[Kind, bytes]:
        choices = payloads.LEARN.index(self.learn), payloads.MARKS.index(self._marks)
        return Kind.OPEN, payloads.OPEN.pack(*choices, pretrained)

    def _pull(self, size: int, start: int = 0) -> bytes:
        raw, faults = bytearray(), self._session.faults
        while len(raw) < size:
            restarts, length = faults["restarts"], min(size - len(raw), self._max_reply)
            raw += self._session.request(Kind.PULL, payloads.PULL.pack(start + len(raw), length))
            if faults["restarts"] != restarts:  # the earlier pieces may be of another state
                raw.clear()
        return bytes(raw)

    def _send(self, kind: Kind, payload: bytes = b"") -> bytes:
        """A stream that learns nothing has nothing to resend after a restart."""
        send = self._session.request if self.learn == "none" else self._session.change
        return send(kind, payload)

    def _send_runs(
        self, kind: Kind, prefix: bytes, values: np.ndarray, y: np.ndarray | None, hop: int
    ) -> Decisions:
        max_samples = hop * (self._max_reply // self._record.itemsize)
        parts = [self._decisions(b"")]
        for count, payload in runs.pack(values, y, self._max_request - len(prefix), max_samples):
            reply = self._send(kind, prefix + payload)
            self.samples += count
            parts.append(self._decisions(reply))
            if self._session.unsaved_bytes > _MAX_UNSAVED_BYTES:
                self.save(consolidate=False)
        return Decisions.join(parts)

    def _wire_labels(self, labels: ArrayLike | None, count: int) -> np.ndarray | None:
        if labels is None or self.learn == "none":
            return None
        checked = inputs.as_labels(labels, count, self.head.loss, self.names)
        if self.head.loss.targets:
            # Targets travel in the user's units, and `checked` holds them standardised.
            return np.where(np.isnan(checked), np.nan, np.reshape(labels, checked.shape))
        return checked

    def _decisions(self, reply: bytes) -> Decisions:
        records = np.frombuffer(reply, self._record).copy()
        samples = self.samples - 1 - records["back"].astype(np.int64)
        arrays = {name: records[name] for name, *_ in self.head.wire_fields()}
        if "label" in arrays:
            arrays["label"] = arrays["label"].astype(np.int32)
        return Decisions(samples, self.names, **arrays).mark_unsure(self.unsure_below)
