"""The C library on the emulated Cortex-M4 stays within the memory that was planned."""

import pytest
from cores import MODELS
from lessons import lesson_in_frames, lesson_in_samples

from edgesnn.budget import fit_report
from edgesnn.link.board import connect
from firmware_sim.qemu.building import footprint
from firmware_sim.qemu.emulator import measured


@pytest.mark.parametrize("name", [*MODELS, "parts"])
def test_learning_saving_and_pushing_fit_the_planned_memory(core_of, name):
    core = core_of(name)
    with core.port("m4") as port, connect(port, core.bundle) as board:
        for learn, marks in [("all", True), ("readout", False), ("none", None)]:
            board.open(learn=learn, marks_recordings=marks)
            lesson_in_frames(board)
        board.open()
        lesson_in_samples(board)
        board.save()
        board.push(board.pull())
        image, plan = footprint(core.built("m4")), fit_report(core.bundle.model)
        needed = image.ram + measured(board).stack_bytes
    assert needed <= plan.ram_bytes <= 1.1 * needed
    assert image.program <= plan.program_bytes
