"""Reads many files as one stream, with one of them open at a time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgesnn.streams.chunks import ClassIndex, ending_a_recording
from edgesnn.streams.files import open_file
from edgesnn.streams.folders import Member
from edgesnn.streams.labelling import with_label_table
from edgesnn.streams.matching import matched
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.problems import Unreadable, blame, listed
from edgesnn.streams.stream import Chunk, Stream

MAX_NOTES = 20  # a thousand files may each have something to say


def joined(
    name: str, members: list[Member], options: ReadOptions, expected: Expected | None
) -> Stream:
    def open_member(member: Member) -> Stream:
        stream = open_file(member.path, options, expected)
        table = None if options.labels else member.label_table()
        return with_label_table(stream, table, bool(options.hindsight)) if table else stream

    # Look at every file first, so that one which disagrees is refused before any is used.
    parts = [replace(open_member(member), chunks=iter(())) for member in members]
    if expected is None and (picture := _common_picture(parts)):
        return joined(name, members, options, picture)
    whole = _described(name, parts)
    shared = Expected(whole.channels, whole.dtype, whole.rate_hz, whole.channel_names, whole.shape)
    for part in parts:
        _agreeing(part, shared, whole.target_names)

    labels_from = _label_source(members, parts, options)
    from_paths = [member.label_and_subject(labels_from) for member in members]
    classes = ClassIndex()
    with blame(name):
        for part, (label, _) in zip(parts, from_paths, strict=True):
            for class_name in [label] if label else part.class_names:
                classes.number(class_name)
    whole.class_names = classes.names
    if labels_from != "none":
        whole.marks_recordings, whole.has_labels, whole.target_names = True, True, ()
        whole.notes.append(
            f"Labels come from {labels_from} names: {listed(classes.names)}. "
            "--labels-from changes that."
        )

    def chunks() -> Iterator[Chunk]:
        told: set[str] = set()
        for member, (label, subject) in zip(members, from_paths, strict=True):
            part = _agreeing(open_member(member), shared, whole.target_names)
            for chunk in ending_a_recording(part.chunks):
                with blame(part.name):
                    chunk = _renumbered(chunk, part.class_names, label, classes)
                yield replace(chunk, subject=chunk.subject or subject, times=None)
            for note in part.notes:
                if note not in told and len(told) < MAX_NOTES:
                    told.add(note)
                    whole.notes.append(f"{part.name}: {note}")

    whole.chunks = chunks()
    return whole


def _common_picture(parts: list[Stream]) -> Expected | None:
    """For pictures of several shapes: the commonest size, in colour if any has colour."""
    shapes = [part.shape for part in parts if part.shape and part.sensor == "image"]
    if len(shapes) < len(parts) or len(set(shapes)) == 1:
        return None
    size = Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    shape = (*size, *max(shape[2:] for shape in shapes))
    return Expected(math.prod(shape), "uint8", shape=shape)


def _described(name: str, parts: list[Stream]) -> Stream:
    rates = sorted(part.rate_hz for part in parts if part.rate_hz)
    lengths = [part.length for part in parts if part.length is not None]
    channels = Counter(part.channels for part in parts).most_common(1)[0][0]  # blames the odd one
    usual = [part for part in parts if part.channels == channels]
    return Stream(
        name,
        iter(()),
        channels,
        np.result_type(*{part.dtype for part in parts}).name,
        rate_hz=rates[len(rates) // 2] if rates else None,
        length=sum(lengths) if len(lengths) == len(parts) else None,
        channel_names=next((part.channel_names for part in usual if part.channel_names), None),
        shape=next((part.shape for part in usual if part.shape), None),
        rough_length=sum(part.length or part.rough_length or 0 for part in parts),
        sensor=parts[0].sensor,
        target_names=next((part.target_names for part in parts if part.target_names), ()),
        marks_recordings=all(part.marks_recordings for part in parts),
        has_labels=any(part.has_labels for part in parts),
    )


def _agreeing(part: Stream, shared: Expected, target_names: tuple[str, ...]) -> Stream:
    with blame(part.name):
        if part.channels != shared.channels and not (part.shape and shared.shape):
            raise Unreadable(
                f"has {part.channels} channels, but another file has {shared.channels}. "
                "Leave it out, or choose a table's channels with --columns."
            )
        if target_names and (part.class_names or part.target_names not in ((), target_names)):
            raise Unreadable(
                f"has other labels than the targets of another file ({listed(target_names)}). "
                "Give every file the same targets."
            )
        return matched(part, shared, "another file")


def _label_source(members: list[Member], parts: list[Stream], options: ReadOptions) -> str:
    if options.labels_from:
        return options.labels_from
    if options.labels or any(part.has_labels for part in parts):  # the rest are then unlabelled
        return "none"
    return "folder" if all(member.folders for member in members) else "file"


def _renumbered(
    chunk: Chunk, own_names: list[str], label: str | None, classes: ClassIndex
) -> Chunk:
    """The chunk with the whole stream's class numbers: all `label`'s, if there is one."""
    if label:
        labels = np.full(len(chunk.samples), classes.number(label), np.int32)
        return replace(chunk, labels=labels, late_labels=())
    if chunk.labels is None or chunk.labels.ndim > 1:
        return chunk
    numbers = np.array([*map(classes.number, own_names), -1], np.int32)  # -1 indexes the last
    late = tuple(replace(each, label=int(numbers[each.label])) for each in chunk.late_labels)
    return replace(chunk, labels=numbers[chunk.labels], late_labels=late)
