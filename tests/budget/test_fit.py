"""A model's RAM and flash on a board, against sizes counted by hand."""

from dataclasses import replace

import pytest
from builders import random_model
from hypothesis import given
from hypothesis import strategies as st

from edgesnn import Runtime
from edgesnn.budget import BOARDS, Board, fit_report, ram_budget
from edgesnn.budget.fit import Fit
from edgesnn.export.quantize import quantize
from edgesnn.link import raw_state

KIB = 1024
F401 = BOARDS["stm32f401"]


def fit_of(program, record, board=F401):
    return Fit(board, "int8", {}, {"code": (program, program)}, record)


def test_each_board_s_sectors_add_up_to_its_flash():
    sizes = {name: (board.ram // KIB, board.flash // KIB) for name, board in BOARDS.items()}
    assert sizes == {
        "stm32f401": (64, 256),
        "stm32f411": (128, 512),
        "stm32h743": (512, 2048),
        "nrf52840": (256, 1024),
        "nano33ble": (256, 960),
        "rp2040": (264, 2048),
        "rp2350": (520, 4096),
        "esp32s3": (320, 8192),
    }


@pytest.mark.parametrize(
    ("program", "record", "slots", "program_sectors"),
    [
        (64 * KIB, 60 * KIB, ([4], [5]), [0, 1, 2, 3]),
        (64 * KIB + 1, 48 * KIB, ([1, 2, 3], [4]), [5]),
        (128 * KIB, 20 * KIB, ([2, 3], [4]), [5]),
    ],
)
def test_slots_lie_on_the_unequal_sectors_of_an_stm32f4(program, record, slots, program_sectors):
    fit = fit_of(program, record)
    assert fit.shortfall is None
    assert tuple(map(list, fit.layout.slots)) == slots
    assert list(fit.layout.program) == program_sectors


def test_flash_that_is_large_enough_in_bytes_may_not_be_in_sectors():
    assert F401.flash > 70 * KIB + 2 * 50 * KIB
    assert "6,144 over" in fit_of(70 * KIB, 50 * KIB).shortfall
    assert "no sectors for two states" in fit_of(KIB, 113 * KIB).shortfall


@given(st.lists(st.integers(1, 9), min_size=1, max_size=7), st.integers(1, 20), st.integers(1, 12))
def test_a_layout_is_found_whenever_there_is_one(sectors, program, record):
    count = len(sectors)
    possible = any(
        min(sum(sectors[a:b]), sum(sectors[b:c])) >= record
        and max(sum(sectors[:a]), sum(sectors[c:])) >= program
        and sum(sectors[a : b - 1]) < record
        for a in range(1, count)
        for b in range(a + 1, count)
        for c in range(b + 1, count + 1)
    )
    fit = fit_of(program, record, Board("odd", KIB, tuple(sectors)))
    assert (fit.shortfall is None) == possible
    if possible:
        runs = [*fit.layout.slots, fit.layout.program]
        assert len(set().union(*runs)) == sum(map(len, runs))
        assert 0 not in {*runs[0], *runs[1]}
        for run, needed in zip(runs, (record, record, program), strict=True):
            assert sum(sectors[number] for number in run) >= needed


def test_a_save_a_minute_wears_out_on_chip_flash_in_two_weeks():
    assert fit_of(KIB, KIB).flash_life_days(60) == pytest.approx(13.9, abs=0.05)
    assert fit_of(KIB, KIB, BOARDS["rp2040"]).flash_life_days(60) == pytest.approx(139, abs=0.5)


def test_ram_fits_to_the_byte():
    model = random_model()
    needed = fit_report(model).ram_bytes
    assert needed > Runtime(model, engine="numpy").arena.bytes.nbytes
    assert fit_report(model, ram_budget(needed)).shortfall is None
    assert "is 1 over" in fit_report(model, ram_budget(needed - 1)).shortfall


@pytest.mark.parametrize("regression", [False, True])
def test_a_slot_holds_a_real_state_and_its_header(regression):
    model = quantize(random_model(regression=regression))
    state = raw_state.pack(model, Runtime(model, engine="numpy").state())
    assert 0 <= fit_report(model).record_bytes - 64 - len(state) < 32


def test_a_frozen_layer_s_weights_stay_in_flash_and_leave_ram():
    model = quantize(random_model(channels=8, hidden=(32, 16)))
    frozen = replace(model, learning=replace(model.learning, frozen_layers=(1,)))
    before, after = fit_report(model), fit_report(frozen)
    everything = (8 + 4) * 32 + (32 + 4) * 16 + (16 + 4) * 4
    assert before.flash["weights"] == after.flash["weights"] == (everything, everything)
    assert before.ram["weights"] == (0, everything)
    assert after.ram["weights"] == (0, everything - (32 + 4) * 16)
