"""Instructions and RAM of the C core on an emulated Cortex-M4, on the spoken digits.

For each speaker, the board starts from the pretrained model and decides on five takes of each
digit. It then learns from five others, rehearses to the end, and decides on the first five again.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgesnn.budget import BOARDS, fit_report
from edgesnn.export import export
from edgesnn.frontend import Framer, to_frames
from edgesnn.link.board import RemoteRuntime, connect
from edgesnn.model import FRAME_STEP, Model
from edgesnn.model.bundle import read_bundle
from edgesnn.streams import Recording, read_recordings
from firmware_sim.qemu.building import build_for_arm, footprint
from firmware_sim.qemu.emulator import Cost, emulated, measured

TAKES = 5


def frames_of(model: Model, recording: Recording) -> np.ndarray:
    """Made on the host, since the emulated UART is slow."""
    framer = Framer(model.signal, model.front_end.analysis)
    features = framer.process(recording.samples.astype(np.float32)).values
    return np.rint(to_frames(model.front_end, features) / FRAME_STEP).astype(np.int8)


def accuracy(board: RemoteRuntime, recordings: Sequence[Recording]) -> float:
    """Learns too, if the board's stream does."""
    right = 0
    for recording in recordings:
        label = int(recording.labels[0])
        board.process_frames(frames_of(board.model, recording), label)
        right += label in board.end_recording().label
    return right / len(recordings)


def takes(recordings: Sequence[Recording], first: int) -> list[Recording]:
    digits = sorted({each.labels[0] for each in recordings})
    by_digit = ([each for each in recordings if each.labels[0] == digit] for digit in digits)
    return [take for own in by_digit for take in own[first : first + TAKES]]


def row(name: str, costs: Sequence[Cost]) -> str:
    frames, means, worsts = np.array(costs).T
    figures = (frames.sum(), round(np.average(means, weights=frames)), means.max(), worsts.max())
    return f"| {name} | " + " | ".join(f"{figure:,}" for figure in figures) + " |"


def measure(board: RemoteRuntime, recordings: Sequence[Recording]) -> None:
    pretrained, learning, lessons, adapted, decisions = [], [], [], [], []
    for speaker in sorted({str(each.subject) for each in recordings}):
        own = [each for each in recordings if each.subject == speaker]
        board.open(learn="none", marks_recordings=True, pretrained=True)
        before = accuracy(board, takes(own, TAKES))
        pretrained.append(measured(board).inference)
        board.open(marks_recordings=True, pretrained=True)
        accuracy(board, takes(own, 0))
        board.save()
        costs = measured(board)
        learning.append(costs.learning)
        lessons.append(costs.calls.frames * costs.calls.mean)
        board.open(learn="none", marks_recordings=True)
        print(f"Speaker {speaker}: {before:.0%} to {accuracy(board, takes(own, TAKES)):.0%}")
        costs = measured(board)
        adapted.append(costs.inference)
        decisions.append(costs.decision)
    board.open(learn="none")
    board.process(recordings[0].samples)
    print("\n| Instructions a frame | Frames | Mean | Highest speaker's mean | Worst |")
    print("|---|---|---|---|---|")
    print(row("Infer, pretrained", pretrained), row("Infer, adapted", adapted), sep="\n")
    print(row("Learn", learning), row("Front end", [measured(board).front_end]), sep="\n")
    print(row("Decide on a recording", decisions))
    print(
        f"\nA whole lesson, past the front end: {np.mean(lessons):,.0f}; at most {max(lessons):,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a bundle or checkpoint trained on the digits")
    parser.add_argument("data", type=Path, help="digits.npz")
    parser.add_argument("--board", choices=BOARDS, default="stm32f401", help="to fit the model to")
    arguments = parser.parse_args()
    target = BOARDS[arguments.board]
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work, "model")
        export(
            arguments.model,
            folder,
            precision="int8",
            board=target,
            c_folder=folder / "c",
        )
        bundle, image = read_bundle(folder), build_for_arm(folder / "c", board=target)
        with emulated(image) as port, connect(port, bundle) as board:
            measure(board, read_recordings(arguments.data).recordings)
            stack = measured(board).stack_bytes
        size, plan = footprint(image), fit_report(bundle.model)
    frozen, slots = bundle.model.learning.frozen_layers, bundle.model.rehearsal.slots
    print(f"\nFrozen layers: {list(frozen)}; examples a class: {slots}")
    print(f"RAM: {size.ram:,} linked + {stack:,} of stack; the plan has {plan.ram_bytes:,}")
    print(f"Program: {size.program:,} linked; the plan has {plan.program_bytes:,}")


if __name__ == "__main__":
    main()
