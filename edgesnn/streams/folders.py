"""Finds the recordings in folders, and what their paths say about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgesnn.streams.files import SERIAL, STANDARD_INPUT
from edgesnn.streams.formats import FORMAT_OF_SUFFIX
from edgesnn.streams.problems import Unreadable, blame

SPLITS = {"train", "training", "test", "testing", "validation"}  # neither classes nor subjects
LABEL_TABLE_SUFFIXES = (".labels.csv", ".labels.tsv", ".labels.txt", ".txt")
PICTURES = {".png", ".jpg", ".jpeg"}
# Beside other recordings, a .txt file is a label table or a remark, and a picture is a plot.
LAST_RESORTS = ({".txt"}, {".dat", ".aedat"}, PICTURES)
FIRST_CHOICES = {
    "image": PICTURES,
    "events": {".aedat4", ".aedat", ".dat", ".raw", ".bin", ".npz", ".npy"},
}


@dataclass(frozen=True)
class Member:
    """One of many files that are read as one stream."""

    path: Path
    folders: tuple[str, ...] = ()  # between the source that the user named and the file

    def label_and_subject(self, labels_from: str) -> tuple[str | None, str | None]:
        """The folder that lies highest is the subject's, unless it is the label's."""
        label, folders = None, self.folders
        if labels_from == "file":
            label = self.path.name.partition(".")[0]
        elif labels_from == "folder":
            label, folders = (
                folders[-1] if folders else self.path.absolute().parent.name,
                folders[:-1],
            )
        return label, folders[0] if folders else None

    def label_table(self) -> Path | None:
        beside = (self.path.with_name(self.path.stem + suffix) for suffix in LABEL_TABLE_SUFFIXES)
        return next((path for path in beside if path != self.path and path.is_file()), None)


def members_of(sources: Sequence[Path], sensor: str | None) -> list[Member]:
    members = []
    for source in sources:
        with blame(source):
            if source.is_dir():
                members += _in_folder(source, sensor)
            elif source == STANDARD_INPUT or source.is_fifo() or str(source).startswith(SERIAL):
                raise Unreadable("a pipe must be the only source. Save it to a file first.")
            else:
                members.append(Member(source))
    return members


def _in_folder(folder: Path, sensor: str | None) -> list[Member]:
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = list(filter(_is_recording, paths))
    suffixes = {path.suffix.lower() for path in paths}
    choices = (FIRST_CHOICES.get(sensor or "", set()), suffixes.difference(*LAST_RESORTS))
    chosen = next((each for each in (*choices, *LAST_RESORTS) if each & suffixes), suffixes)
    paths = [path for path in paths if path.suffix.lower() in chosen]
    if not paths:
        raise Unreadable(f"holds no recordings. Their names end in {', '.join(FORMAT_OF_SUFFIX)}.")
    return [
        Member(folder / path, tuple(name for name in path.parts[:-1] if name.lower() not in SPLITS))
        for path in paths
    ]


def _is_recording(path: Path) -> bool:
    hidden = any(name.startswith((".", "__")) for name in path.parts)
    is_about_recordings = path.stem.lower().rpartition(".")[2] in ("labels", "readme")
    return path.suffix.lower() in FORMAT_OF_SUFFIX and not hidden and not is_about_recordings
