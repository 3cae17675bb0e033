"""Finds the recordings in folders, and reads many files as one stream, one at a time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesnn.streams.errors import ReadError, error_context, join_names
from edgesnn.streams.files import SERIAL, STANDARD_INPUT, match_stream, open_file
from edgesnn.streams.formats import FORMAT_OF_SUFFIX, FORMATS
from edgesnn.streams.labels.apply import with_label_table
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, ClassIndex, Stream, mark_recording_end

MAX_NOTES = 20  # each of a thousand files may have a note
SPLITS = {"train", "training", "test", "testing", "validation"}  # neither classes nor subjects
LABEL_TABLE_SUFFIXES = (".labels.csv", ".labels.tsv", ".labels.txt", ".txt")
IMAGE_SUFFIXES = set(FORMATS["image"].suffixes)
# Beside other recordings, a .txt file is a label table or a note, and a picture is a plot.
FALLBACK_SUFFIXES = ({".txt"}, {".dat", ".aedat"}, IMAGE_SUFFIXES)
SENSOR_SUFFIXES = {
    "image": IMAGE_SUFFIXES,
    "events": {".aedat4", ".aedat", ".dat", ".raw", ".bin", ".npz", ".npy"},
}


@dataclass(frozen=True)
class SourceFile:
    """One of many files that are read as one stream."""

    path: Path
    folders: tuple[str, ...] = ()  # between the source that the user named and the file

    def label_and_subject(self, labels_from: str) -> tuple[str | None, str | None]:
        """The outermost folder names the subject, unless it names the label."""
        label, folders = None, self.folders
        if labels_from == "file":
            label = self.path.name.partition(".")[0]
        elif labels_from == "folder":
            label = folders[-1] if folders else self.path.absolute().parent.name
            folders = folders[:-1]
        return label, folders[0] if folders else None

    def label_table(self) -> Path | None:
        beside = (self.path.with_name(self.path.stem + suffix) for suffix in LABEL_TABLE_SUFFIXES)
        return next((path for path in beside if path != self.path and path.is_file()), None)


def find_files(sources: Sequence[Path], sensor: str | None) -> list[SourceFile]:
    files = []
    for source in sources:
        with error_context(source):
            if source.is_dir():
                files += _files_in_folder(source, sensor)
            elif source == STANDARD_INPUT or source.is_fifo() or str(source).startswith(SERIAL):
                raise ReadError("a pipe must be the only source. Save it to a file first.")
            else:
                files.append(SourceFile(source))
    return files


def _files_in_folder(folder: Path, sensor: str | None) -> list[SourceFile]:
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = list(filter(_is_recording, paths))
    suffixes = {path.suffix.lower() for path in paths}
    choices = (SENSOR_SUFFIXES.get(sensor or "", set()), suffixes.difference(*FALLBACK_SUFFIXES))
    chosen = next((each for each in (*choices, *FALLBACK_SUFFIXES) if each & suffixes), suffixes)
    paths = [path for path in paths if path.suffix.lower() in chosen]
    if not paths:
        raise ReadError(f"holds no recordings. Their names end in {', '.join(FORMAT_OF_SUFFIX)}.")
    return [SourceFile(folder / path, _named_folders(path)) for path in paths]


def _named_folders(path: Path) -> tuple[str, ...]:
    return tuple(name for name in path.parts[:-1] if name.lower() not in SPLITS)


def _is_recording(path: Path) -> bool:
    hidden = any(name.startswith((".", "__")) for name in path.parts)
    is_side_file = path.stem.lower().rpartition(".")[2] in ("labels", "readme")
    return path.suffix.lower() in FORMAT_OF_SUFFIX and not hidden and not is_side_file


def join_files(
    name: str, files: list[SourceFile], options: ReadOptions, expected: Expected | None
) -> Stream:
    def open_labelled(file: SourceFile) -> Stream:
        stream = open_file(file.path, options, expected)
        table = None if options.labels else file.label_table()
        return with_label_table(stream, table, bool(options.hindsight)) if table else stream

    # Open every file first, so that a mismatch is refused before any sample is used.
    parts = [replace(open_labelled(file), chunks=iter(())) for file in files]
    if expected is None and (image := _common_image_shape(parts)):
        return join_files(name, files, options, image)
    combined = _combined_stream(name, parts)
    for part in parts:
        _match_part(part, combined)

    labels_from = _label_source(files, parts, options)
    from_paths = [file.label_and_subject(labels_from) for file in files]
    classes = ClassIndex()
    with error_context(name):
        for part, (label, _) in zip(parts, from_paths, strict=True):
            for class_name in [label] if label else part.class_names:
                classes.number(class_name)
    combined.class_names = classes.names
    if labels_from != "none":
        combined.marks_recordings, combined.has_labels, combined.target_names = True, True, ()
        combined.notes.append(
            f"Labels come from {labels_from} names: {join_names(classes.names)}. "
            "--labels-from changes that."
        )

    def chunks() -> Iterator[Chunk]:
        noted: set[str] = set()
        for file, (label, subject) in zip(files, from_paths, strict=True):
            part = _match_part(open_labelled(file), combined)
            for chunk in mark_recording_end(part.chunks):
                with error_context(part.name):
                    chunk = _renumber_labels(chunk, part.class_names, label, classes)
                yield replace(chunk, subject=chunk.subject or subject, times=None)
            for note in part.notes:
                if note not in noted and len(noted) < MAX_NOTES:
                    noted.add(note)
                    combined.notes.append(f"{part.name}: {note}")

    combined.chunks = chunks()
    return combined


def _common_image_shape(parts: list[Stream]) -> Expected | None:
    """For pictures of several shapes: the commonest size, in colour if any has colour."""
    shapes = [part.shape for part in parts if part.shape and part.sensor == "image"]
    if len(shapes) < len(parts) or len(set(shapes)) == 1:
        return None
    size = Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    shape = (*size, *max(shape[2:] for shape in shapes))
    return Expected(math.prod(shape), "uint8", shape=shape)


def _combined_stream(name: str, parts: list[Stream]) -> Stream:
    rates = sorted(part.rate_hz for part in parts if part.rate_hz)
    lengths = [part.length for part in parts if part.length is not None]
    channels = Counter(part.channels for part in parts).most_common(1)[0][0]  # the usual count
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


def _match_part(part: Stream, shared: Stream) -> Stream:
    target_names = shared.target_names
    with error_context(part.name):
        if part.channels != shared.channels and not (part.shape and shared.shape):
            raise ReadError(
                f"has {part.channels} channels, but another file has {shared.channels}. "
                "Leave it out, or choose a table's channels with --columns."
            )
        if target_names and (part.class_names or part.target_names not in ((), target_names)):
            raise ReadError(
                f"has other labels than the targets of another file ({join_names(target_names)}). "
                "Give every file the same targets."
            )
        return match_stream(part, shared, "another file")


def _label_source(files: list[SourceFile], parts: list[Stream], options: ReadOptions) -> str:
    if options.labels_from:
        return options.labels_from
    if options.labels or any(part.has_labels for part in parts):  # the rest are then unlabelled
        return "none"
    return "folder" if all(file.folders for file in files) else "file"


def _renumber_labels(
    chunk: Chunk, own_names: list[str], label: str | None, classes: ClassIndex
) -> Chunk:
    """Maps a file's class numbers to the combined stream's. A `label` replaces them all."""
    if label:
        labels = np.full(len(chunk.samples), classes.number(label), np.int32)
        return replace(chunk, labels=labels, late_labels=())
    if chunk.labels is None or chunk.labels.ndim > 1:
        return chunk
    numbers = np.array([*map(classes.number, own_names), -1], np.int32)  # -1 indexes the last
    late = tuple(replace(each, label=int(numbers[each.label])) for each in chunk.late_labels)
    return replace(chunk, labels=numbers[chunk.labels], late_labels=late)
