"""Power cuts, failing disks and kills. A kill alone proves little: the page cache outlives it."""

import contextlib
import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from builders import labelled_stream, random_model, write_model
from commands import NUMPY, edgesnn, refusal, summary, write_recording

from edgesnn import EdgeSNNError, load, storage
from edgesnn.jobs.adapt import adapt
from edgesnn.jobs.predictions import PredictionWriter
from edgesnn.jobs.reset import undo_or_redo
from edgesnn.model.bundle import checksum_of, read_bundle
from edgesnn.streams import Chunk, Stream


class CutDisk(storage.Disk):
    """Works as usual, and lists what a power cut after each operation could leave in a folder.

    Of unsynced content, nothing, a part or all may be left. Of a folder's unsynced changes of
    name, any may be lost, so a later one can arrive without an earlier. A new folder may be lost
    with all that is in it.
    """

    def __init__(self, folder):
        self.folder = folder.resolve()
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.contents = [[path.read_bytes()] for path in files]  # by inode: what it may hold
        self.names = {self._name(path): inode for inode, path in enumerate(files)}
        self.durable, self.pending, self.new_folders, self.cuts = dict(self.names), [], [], []

    def write(self, path, content):
        super().write(path, content)
        if self._name(path) not in self.names:
            self.contents.append([])
            self._change(path, {self._name(path): len(self.contents) - 1})
        half = len(content) // 2
        spoilt = [b"", content[:half], bytes(half) + content[half:]]
        self.contents[self.names[self._name(path)]] += [*spoilt, content]
        self.cuts += self.outcomes()

    def rename(self, old, new):
        super().rename(old, new)
        self._change(new, {self._name(new): self.names[self._name(old)], self._name(old): None})

    def remove(self, path):
        super().remove(path)
        self._change(path, {self._name(path): None})

    def make_folder(self, path):
        super().make_folder(path)
        self.new_folders.append(path)

    def sync(self, path):
        if path.is_dir():
            for folder, change in self.pending:
                self.durable |= change if folder == path.resolve() else {}
            self.pending = [each for each in self.pending if each[0] != path.resolve()]
            self.new_folders = [new for new in self.new_folders if new.parent != path.resolve()]
        else:
            del self.contents[self.names[self._name(path)]][:-1]
        self.cuts += self.outcomes()

    def outcomes(self):
        lost = tuple(f"{self._name(folder)}/" for folder in self.new_folders)
        for kept in itertools.product([False, True], repeat=len(self.pending)):
            names = dict(self.durable)
            for _, change in itertools.compress(self.pending, kept):
                names |= change
            files = {name: self.contents[i] for name, i in names.items() if i is not None}
            files = {name: files[name] for name in files if not name.startswith(lost)}
            for contents in itertools.product(*files.values()):
                yield dict(zip(files, contents, strict=True))

    def _name(self, path):
        return path.resolve().relative_to(self.folder).as_posix()

    def _change(self, path, change):
        self.pending.append((path.resolve().parent, change))
        self.names = {name: i for name, i in (self.names | change).items() if i is not None}
        self.cuts += self.outcomes() if None in change.values() else []


class FailingDisk(storage.Disk):
    """Fails at the operations whose numbers are in `failing`. A write fails half-way."""

    def __init__(self, failing, code=errno.ENOSPC):
        self.failing, self.code, self.operations = failing, code, 0

    def _count(self):
        self.operations += 1
        if self.operations - 1 in self.failing:
            raise OSError(self.code, os.strerror(self.code))

    def write(self, path, content):
        super().write(path, content[: len(content) // 2])
        self._count()
        super().write(path, content)

    def rename(self, old, new):
        self._count()
        super().rename(old, new)

    def sync(self, path):
        self._count()


STATE = Path("model.state")


@pytest.fixture
def lesson(bundle, monkeypatch):
    """The arguments of an `adapt`, which has already run once."""
    monkeypatch.chdir(bundle.parent)
    lesson = *write_recording(), *NUMPY
    edgesnn("adapt", *lesson)
    return lesson


def reachable(files, folder):
    """Every state that undoing and redoing reach from these files."""
    for name, content in files.items():
        if name.startswith(("model.state", ".model.state")):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    state, found = folder / STATE, {files.get("model.state")}
    for which in ("undo", "redo"):
        with contextlib.suppress(EdgeSNNError):
            while True:
                assert not undo_or_redo(state, which).damaged
                found.add(state.read_bytes() if state.exists() else None)
    return found


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ([], "adapt"),
        (["only the state"], "adapt"),
        (["adapt"], "reset"),
        (["adapt"], "reset --undo"),
        (["reset"], "reset --undo"),
        (["adapt", "reset --undo"], "reset --redo"),
        (["reset", "reset --undo"], "reset --redo"),
    ],
)
def test_a_power_cut_at_any_operation_leaves_the_old_state_or_the_new_and_all_earlier_ones(
    lesson, monkeypatch, tmp_path_factory, before, command
):
    def run(command):
        if command == "only the state":
            shutil.rmtree("model.state.history")
        else:
            edgesnn(*command.split(), *(lesson if command == "adapt" else ()))
        return STATE.read_bytes() if STATE.exists() else None

    old = [STATE.read_bytes(), *map(run, before)][-1]
    disk = CutDisk(Path())
    (at_start,) = disk.outcomes()
    monkeypatch.setattr(storage, "disk", disk)
    new = run(command)
    assert {files.get("model.state") for files in disk.cuts} == {old, new}
    assert {files.get("model.state") for files in disk.outcomes()} == {new}

    monkeypatch.setattr(storage, "disk", FailingDisk(()))  # which is quick, as it never syncs
    earlier = reachable(at_start, tmp_path_factory.mktemp("start")) - {None}
    for files in map(dict, {frozenset(files.items()) for files in disk.cuts}):
        assert reachable(files, tmp_path_factory.mktemp("cut")) >= earlier


def test_those_power_cuts_would_catch_a_missing_sync(lesson, monkeypatch):
    monkeypatch.setattr(storage, "disk", disk := CutDisk(Path()))
    disk.sync = lambda path: None
    storage.write_atomically(STATE, b"new")
    assert b"" in {files["model.state"] for files in disk.cuts}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EIO])
def test_a_failure_at_any_operation_keeps_a_good_state(lesson, monkeypatch, code):
    old = STATE.read_bytes()
    monkeypatch.setattr(storage, "disk", healthy := FailingDisk(()))
    edgesnn("adapt", *lesson)
    new = STATE.read_bytes()
    for operation in range(healthy.operations):
        STATE.write_bytes(old)
        for copy in Path("model.state.history").glob("undo-[!1].state"):
            copy.unlink()
        monkeypatch.setattr(storage, "disk", FailingDisk([operation], code))
        assert os.strerror(code) in refusal("adapt", *lesson)
        assert STATE.read_bytes() == (new if operation == healthy.operations - 1 else old)
        assert not list(Path().glob(".*"))


def test_a_disk_that_is_full_for_a_while_does_not_stop_the_learning(lesson, monkeypatch):
    def learn(state):
        samples, labels = labelled_stream()
        chunks = (Chunk(samples[at : at + 50], labels[at : at + 50]) for at in range(0, 300, 50))
        names = ["rest", "walk", "run"]
        stream = Stream("sensor", chunks, 3, "float32", class_names=names, has_labels=True)
        return adapt(load("model", state, "numpy"), stream, save_every_s=0)["notes"]

    assert learn("calm") == []
    monkeypatch.setattr(storage, "disk", FailingDisk(range(3)))
    assert all("No space left" in note for note in learn("full")[:3])
    assert Path("full").read_bytes() == Path("calm").read_bytes()


def test_decisions_that_cannot_be_written_do_not_cost_the_state(lesson, monkeypatch):
    def full(writer, decisions):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    edgesnn("adapt", *lesson, "--state", "expected")
    monkeypatch.setattr(PredictionWriter, "__call__", full)
    assert "No space left" in refusal("adapt", *lesson, "--state", "saved", "--out", "said.csv")
    assert Path("saved").read_bytes() == Path("expected").read_bytes()


def test_a_read_only_folder_is_named_before_the_stream_is_read(lesson, monkeypatch):
    def refuse(path, flags, *mode, open=os.open):  # permissions would not stop root
        if flags & os.O_CREAT:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return open(path, flags, *mode)

    monkeypatch.setattr(os, "open", refuse)
    assert "Read-only" in refusal("adapt", "--stream", "never opened.bin")
    assert summary("eval", *lesson)["accuracy"] > 0.85


def test_one_runtime_cannot_overwrite_what_another_saved(lesson):
    first, second = load(engine="numpy"), load(engine="numpy")
    for runtime, shift in ((first, 0.5), (second, -0.5)):
        runtime.process(*labelled_stream(shift=shift))
    saved = first.save().read_bytes()
    with pytest.raises(EdgeSNNError, match="another program has changed it"):
        second.save()
    assert STATE.read_bytes() == saved != second.save("second.state").read_bytes()


def test_an_unchanged_state_is_not_written_again(tmp_path, monkeypatch):
    file = storage.StateFile(tmp_path / "state")
    file.write(b"same")
    monkeypatch.setattr(storage, "disk", disk := FailingDisk(()))
    file.write(b"same")
    assert disk.operations == 0


_SAVER = """
import os, sys
from pathlib import Path
from edgesnn.storage import StateFile
for line in sys.stdin:  # forks, to spare each victim Python's start
    if os.fork() == 0:
        file, count = StateFile(Path("state")), int(line)
        os.write(1, b"pid %d\\n" % os.getpid())
        while True:
            count += 1
            file.write(b"%8d" % count * 4096)
            os.write(1, b"%d\\n" % count)
    print("dead", os.wait()[1], flush=True)
"""


def test_200_kills_lose_no_save_and_leave_no_lock_or_pile_of_drafts(tmp_path):
    rng, stored = random.Random(0), 0
    (tmp_path / "state").write_bytes(b"%8d" % stored * 4096)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SAVER], cwd=tmp_path, **pipes) as parent:
        for _ in range(200):
            print(stored, file=parent.stdin, flush=True)
            victim = int(parent.stdout.readline().removeprefix("pid"))
            stored = int(parent.stdout.readline())  # so the last victim left nothing in the way
            time.sleep(rng.uniform(0, 0.006))
            os.kill(victim, signal.SIGKILL)
            while not (line := parent.stdout.readline()).startswith("dead"):
                stored = int(line)
            assert line == f"dead {signal.SIGKILL.value}\n"
            content = (tmp_path / "state").read_bytes()
            assert content in (b"%8d" % stored * 4096, b"%8d" % (stored + 1) * 4096)
            stored = int(content[:8])
    storage.write_atomically(tmp_path / "state", b"at last")
    assert list(tmp_path.iterdir()) == [tmp_path / "state"]


def test_an_export_keeps_the_bundle_of_a_state_that_lies_elsewhere(lesson):
    Path("elsewhere").mkdir()
    for file in Path().glob("model.state*"):
        file.rename("elsewhere" / file)
    exam = "eval", *lesson, "--state", "elsewhere/model.state"
    accuracy = summary(*exam)["accuracy"]
    write_model("model", random_model(seed=1))
    (kept,) = Path(".model.earlier").iterdir()
    assert kept.name in refusal(*exam)
    assert summary(*exam, "--model", kept)["accuracy"] == accuracy


def test_an_export_that_fails_at_any_operation_loses_neither_state_nor_its_bundle(
    lesson, monkeypatch
):
    from edgesnn.export.placing import place
    from edgesnn.model.bundle import write_bundle

    learned, models = STATE.read_bytes(), [random_model(), random_model(seed=1)]
    for operation in itertools.count(step=3):
        folder = Path(str(operation))
        for name, model in zip(("model", "staged"), models, strict=True):
            (folder / name).mkdir(parents=True)
            write_bundle(folder / name, model, b"")
        (folder / STATE).write_bytes(learned)
        monkeypatch.setattr(storage, "disk", FailingDisk([operation]))
        try:
            aside = place(folder / "staged", folder / "model", keep_earlier=False)
        except OSError:
            aside = None
        (state,) = folder.glob("*.state")
        assert state.read_bytes() == learned
        assert read_bundle(state.with_suffix("")).checksum == checksum_of(models[0])
        if aside:
            break
    assert operation > 0 and read_bundle(folder / "model").checksum == checksum_of(models[1])
