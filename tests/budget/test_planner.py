"""What the planner gives up, and in which order."""

import re
from dataclasses import replace

import numpy as np
import pytest
from builders import labelled_stream, random_model
from hypothesis import given
from hypothesis import strategies as st

from edgesnn import EdgeSNNError, Runtime
from edgesnn.budget import BOARDS, Board, fit_report, fit_to, ram_budget
from edgesnn.export.quantize import quantize


def varied(model, slots, frozen=()):
    return replace(
        model,
        rehearsal=replace(model.rehearsal, slots=slots),
        learning=replace(model.learning, frozen_layers=frozen),
    )


FLOATS = varied(random_model(channels=16, hidden=(64, 64)), slots=40)
MODEL = quantize(FLOATS)
SLOT = 4 * 4 * 16  # classes, rows, width


def ram(slots, frozen=()):
    return fit_report(varied(MODEL, slots, frozen)).ram_bytes


def choice(model):
    return model.rehearsal.slots, model.learning.frozen_layers


@pytest.mark.parametrize("board", [None, ram_budget(ram(40)), *BOARDS.values()])
def test_a_model_that_fits_is_left_alone(board):
    fitted = fit_to(MODEL, board)
    assert fitted.model is MODEL and not fitted.given_up


def test_rehearsal_shrinks_first_and_by_no_more_than_it_must():
    fitted = fit_to(MODEL, ram_budget(ram(40) - 3 * SLOT - 1))
    assert choice(fitted.model) == (36, ())
    assert fitted.given_up == ("rehearsal keeps 36 of 40 examples a class",)


def test_the_largest_layer_is_frozen_before_rehearsal_gets_tiny():
    assert choice(fit_to(MODEL, ram_budget(ram(4))).model) == (4, ())
    fitted = fit_to(MODEL, ram_budget(ram(4) - 1))
    slots, frozen = choice(fitted.model)
    assert frozen == (1,) and slots > 4 + 64 * 64 // SLOT  # what it frees goes back to rehearsal
    assert "layer 1 no longer learns" in fitted.given_up


@given(st.integers(ram(1, (0, 1)), ram(40)))
def test_any_plan_fits_and_none_grows_again(size):
    fitted = fit_to(MODEL, ram_budget(size)).model
    slots, frozen = choice(fitted)
    assert fit_report(fitted).ram_bytes <= size
    assert slots == 40 or ram(slots + 1, frozen) > size
    assert fit_to(fitted, BOARDS["rp2350"]).model is fitted


def test_a_refusal_names_the_bytes_over_and_budgets_that_do_fit():
    with pytest.raises(EdgeSNNError, match="is 1,000 over") as refusal:
        fit_to(MODEL, ram_budget(ram(1, (0, 1)) - 1000))
    least, whole = (1024 * int(size) for size in re.findall(r"(\d+)KiB", str(refusal.value)))
    assert fit_to(MODEL, ram_budget(least)).given_up
    assert not fit_to(MODEL, ram_budget(whole)).given_up
    assert "int8" not in str(refusal.value).partition("What would fit")[2]


def test_int8_is_suggested_where_it_would_help():
    with pytest.raises(EdgeSNNError, match="What would fit: --precision int8"):
        fit_to(FLOATS, ram_budget(ram(40)))
    assert "int8" in fit_to(FLOATS, ram_budget(fit_report(FLOATS).ram_bytes - 1)).given_up[-1]


def test_a_precision_can_be_planned_for_without_converting():
    board = ram_budget(ram(10))
    assert fit_to(FLOATS, board, "int8").fit == fit_to(MODEL, board).fit


def test_flash_limits_the_plan_too():
    record = fit_report(MODEL).record_bytes
    board = Board("tight", 2**20, (2**20, record - 2 * SLOT, record))
    assert choice(fit_to(MODEL, board).model) == (38, ())
    with pytest.raises(EdgeSNNError, match=r"bytes of flash.*--board stm32f401"):
        fit_to(MODEL, Board("tiny", 2**20, (1024, record, record)))


def test_learning_stays_within_the_plan():
    size = ram(4) - 1
    model = fit_to(MODEL, ram_budget(size)).model
    runtime = Runtime(model, engine="numpy")
    runtime.process(*labelled_stream(length=40, channels=16, shift=1.0))
    runtime.consolidate()
    before, after = model.network.parts, runtime.adapted_model().network.parts
    changed = [
        name for name in before if not np.array_equal(before[name].weights, after[name].weights)
    ]
    assert changed == ["layers.0", "readout"]
    assert runtime.arena.bytes.nbytes < size
