"""The plan against sizes counted by hand, and against what a runtime really holds."""

import tracemalloc

import numpy as np
import pytest
from builders import labelled_stream, random_model

from edgesnn import Runtime
from edgesnn.budget import plan


@pytest.mark.parametrize(("precision", "size"), [("float32", 4), ("int8", 1)])
def test_weights_are_counted_as_by_hand(precision, size):
    model = random_model(channels=16, hidden=(64, 32), recurrent=True, spare=13)
    weights = (16 + 64) * 64 + (64 + 32) * 32 + 32 * 16
    assert plan(model, precision).by_role()["weights"][1] == size * weights + 4 * (64 + 32 + 16)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_inference_and_learning_are_budgeted_apart(precision):
    layout = plan(random_model(sensor="motion"), precision)
    roles = layout.by_role()
    assert sum(learning for _, learning in roles.values()) == layout.nbytes
    for role in ("traces", "rehearsal"):
        assert roles[role][0] == 0 < roles[role][1]


def test_traces_grow_with_the_neurons_and_not_with_the_weights():
    narrow, wide = (plan(random_model(hidden=(n, n))).by_role()["traces"][1] for n in (128, 512))
    assert 3 * narrow < wide <= 4 * narrow


def test_a_runtime_holds_little_beyond_its_plan():
    model = random_model(hidden=(256, 256))
    Runtime(model, engine="numpy").process(*labelled_stream(length=4))  # imports and tables
    tracemalloc.start()
    try:
        runtime = Runtime(model, engine="numpy")
        runtime.process(*labelled_stream(length=20))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert plan(model).nbytes <= held < 1.2 * plan(model).nbytes


def test_buffers_are_aligned_and_do_not_overlap():
    arena = Runtime(random_model(sensor="audio", continuous=False), engine="numpy").arena
    views = [arena[buffer.name] for buffer in arena.plan.buffers if buffer.nbytes]
    for index, view in enumerate(views):
        assert view.ctypes.data % arena.plan.alignment == 0
        assert np.shares_memory(view, arena.bytes)
        assert not any(np.shares_memory(view, other) for other in views[:index])
