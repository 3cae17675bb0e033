"""Finds a data set's files in a download, a folder, or archives within either."""

from __future__ import annotations

import gzip
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO


def cache_folder() -> Path:
    import pooch

    return pooch.os_cache("edgesnn")


def download(name: str, address: str, checksums: Mapping[str, str | None]) -> Path:
    """The folder that holds these files from `address`. Each is fetched once."""
    import pooch

    folder = cache_folder() / name
    for file, checksum in checksums.items():
        pooch.retrieve(address + file, checksum, file, folder, progressbar=True)
    return folder


def members(path: Path, *patterns: str) -> Iterator[tuple[Path, bytes]]:
    """The name and content of each file that matches. Archives are read, and never unpacked.

    A file that lies both in an archive and beside it comes twice.
    """
    for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if each.is_file():
            with each.open("rb") as file:
                yield from _matches(each.resolve(), file, patterns)


def read_named(path: Path, *names: str) -> list[bytes]:
    """The content of each of these files."""
    found = {name.name: content for name, content in members(path, *names)}
    if missing := [name for name in names if not found.get(name)]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return [found[name] for name in names]


def _matches(
    name: Path, file: IO[bytes], patterns: tuple[str, ...]
) -> Iterator[tuple[Path, bytes]]:
    if name.name.startswith("."):  # macOS leaves a "._" file beside each file
        return
    if name.name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(fileobj=file) as tar:
            for entry in tar:
                if entry.isfile() and (inner := tar.extractfile(entry)):
                    yield from _matches(name / entry.name, inner, patterns)
    elif name.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                with archive.open(member) as inner:
                    yield from _matches(name / member, inner, patterns)
    elif name.suffix == ".gz" and any(map(name.with_suffix("").match, patterns)):
        yield name.with_suffix(""), gzip.decompress(file.read())
    elif any(map(name.match, patterns)):
        yield name, file.read()
