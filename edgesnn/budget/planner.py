"""Makes a model fit a board, by giving up as little of its learning as it can."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from edgesnn.budget.boards import BOARDS, KIB, Board
from edgesnn.budget.fit import Fit, fit_report
from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.runtime.heads import loss_for

_FEW_SLOTS = 4  # below this many examples a class, freezing a layer comes first


@dataclass(frozen=True)
class Fitted:
    model: Model
    fit: Fit
    given_up: tuple[str, ...] = ()


def fit_to(model: Model, board: Board | None, precision: str | None = None) -> Fitted:
    """Shrinks the rehearsal memory, and then freezes layers. Nothing ever grows.

    `precision` is the one to plan for, and by default the model's own.
    """
    if board and model.learning.stream_block:  # it would take more than the memory planned
        model = replace(model, learning=replace(model.learning, stream_block=None))
    whole = fit_report(model, board, precision)
    if board is None or whole.shortfall is None:
        return Fitted(model, whole)
    precision = whole.precision
    for frozen, fewest_slots in _reductions(model):
        slots = range(model.rehearsal.slots, fewest_slots - 1, -1)
        choices = [_reduced(model, frozen, count) for count in slots]
        smallest = choices[-1]
        if _fits(smallest, board, precision):
            best = choices[bisect_left(choices, True, key=lambda x: _fits(x, board, precision))]
            return Fitted(best, fit_report(best, board, precision), _given_up(model, best, board))
    raise EdgeSNNError(
        f"The model does not fit {board.name} at {precision}. Even with every layer frozen and the "
        f"least rehearsal, {fit_report(smallest, board, precision).shortfall}. "
        f"What would fit: {'; '.join(_remedies(model, smallest, board, precision))}."
    )


def _reductions(model: Model) -> Iterator[tuple[tuple[int, ...], int]]:
    """Frozen layers and the fewest slots, mildest first. Layers with more weights go first."""
    layers, frozen = model.network.layers, set(model.learning.frozen_layers)
    few = min(_FEW_SLOTS, model.rehearsal.slots)
    learning = [index for index in range(len(layers)) if index not in frozen]
    for index in sorted(learning, key=lambda i: -layers[i].fan_in * layers[i].channels):
        yield tuple(sorted(frozen)), few
        frozen.add(index)
    yield tuple(sorted(frozen)), 1


def _reduced(model: Model, frozen: tuple[int, ...], slots: int) -> Model:
    learning = replace(model.learning, frozen_layers=frozen)
    return replace(model, learning=learning, rehearsal=replace(model.rehearsal, slots=slots))


def _fits(model: Model, board: Board, precision: str) -> bool:
    return fit_report(model, board, precision).shortfall is None


def _given_up(model: Model, fitted: Model, board: Board) -> tuple[str, ...]:
    had, has = model.rehearsal.slots, fitted.rehearsal.slots
    each = " a class" * (loss_for(model.outputs).groups > 1)
    notes = [f"rehearsal keeps {has} of {had} examples{each}"] if has < had else []
    frozen = set(fitted.learning.frozen_layers) - set(model.learning.frozen_layers)
    notes += [f"layer {index} no longer learns" for index in sorted(frozen)]
    if _fits(model, board, "int8"):
        notes.append("with --precision int8, nothing would be given up")
    return tuple(notes)


def _remedies(model: Model, smallest: Model, board: Board, precision: str) -> Iterator[str]:
    if _fits(smallest, board, "int8"):
        yield "--precision int8"
    if not board.sectors:
        least, whole = (fit_report(each, None, precision).ram_bytes for each in (smallest, model))
        yield f"--budget {-(-least // KIB)}KiB, or {-(-whole // KIB)}KiB to give nothing up"
    elif larger := [other for other in BOARDS.values() if _fits(model, other, precision)]:
        yield f"--board {min(larger, key=lambda other: other.ram).name}"
    yield "a smaller model, from `train --hidden` or `--layers`, or with fewer channels or classes"
