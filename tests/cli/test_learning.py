import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import RATE_HZ, labelled_stream, random_model, regression_stream, write_model
from commands import NUMPY, Live, edgesnn, refusal, rows, summary, write_recording

from edgesnn.model.bundle import read_bundle

STATE = Path("model.state")


def predictions(*options):
    return edgesnn("run", "--stream", "test.bin", *NUMPY, *options).stdout


@pytest.fixture
def lesson():
    return *write_recording(), *NUMPY


@pytest.fixture
def exam():
    return *write_recording("test", (2, 0, 1), 200, seed=1), *NUMPY


def test_adapting_helps_on_another_stream_and_only_adapt_writes(lesson, exam, bundle):
    files = {file: file.read_bytes() for file in bundle.iterdir()}
    before = summary("eval", *exam)["accuracy"]
    predictions()
    assert not STATE.exists()
    assert summary("adapt", *lesson)["labelled_samples"] == {"rest": 100, "walk": 100, "run": 100}
    learned = STATE.read_bytes()
    assert before < 0.6 and summary("eval", *exam)["accuracy"] > 0.9
    assert summary("eval", *exam, "--frozen")["accuracy"] == before
    assert "model.state" in edgesnn("run", *exam[:2], *NUMPY).stderr
    assert STATE.read_bytes() == learned
    assert files == {file: file.read_bytes() for file in bundle.iterdir()}


def test_eval_agrees_with_a_count_of_runs_predictions(exam):
    said = rows(predictions())
    truth = np.repeat(["run", "rest", "walk"], 200)
    assert [(int(r["sample"]), float(r["time_s"])) for r in said[:2]] == [(0, 0), (1, 1 / RATE_HZ)]
    assert summary("eval", *exam)["accuracy"] == np.mean(truth == [r["label"] for r in said])


def test_precision_is_the_share_of_a_classs_decisions_that_were_right(lesson, exam):
    edgesnn("adapt", *lesson)
    Path("test.csv").write_text("start,end,label\n0,5,run\n5,7,rest\n")  # the rest has no label
    said = np.array([r["label"] for r in rows(predictions())])[:350]
    truth = np.repeat(["run", "rest"], [250, 100])
    expected = {name: np.mean(truth[said == name] == name) for name in set(said)}
    assert summary("eval", *exam)["precision"] == {"walk": None} | expected
    assert expected["rest"] < 0.8
    header, rest = edgesnn("eval", *exam).stdout.splitlines()[-4:-2]
    assert header.split()[4:6] == ["recall", "precision"]
    assert rest.split()[3] == f"{expected['rest']:.1%}"


def test_the_next_adapt_resumes(lesson):
    first, second = summary("adapt", *lesson), summary("adapt", *lesson)
    assert (first["resumed"], second["resumed"]) == (False, True)
    assert second["accuracy"] > first["accuracy"]


def test_saving_on_the_way_does_not_change_what_is_learned(lesson):
    late = "start,end,label,at\n0,1,rest,\n1,2,rest,2\n2,3,walk,3\n3,4,walk,\n4,5,run,5\n"
    Path("sensor.csv").write_text(late)  # each late label ends a chunk, and so brings a save
    edgesnn("adapt", *lesson, "--state", "once")
    edgesnn("adapt", *lesson, "--state", "often", "--save-every", 0)
    assert Path("once").read_bytes() == Path("often").read_bytes()


def test_reset_is_exact_and_undo_and_redo_go_step_by_step(lesson, exam):
    pretrained = predictions()
    edgesnn("adapt", *lesson)
    once = predictions()
    edgesnn("adapt", *write_recording("other", shift=1.0), *NUMPY, "--save-every", 0)
    twice = predictions()
    assert len({pretrained, once, twice}) == 3
    for options, expected in [
        *((["--undo"], once), (["--undo"], pretrained), (["--redo"], once), (["--redo"], twice)),
        *(([], pretrained), (["--undo"], twice), (["--redo"], pretrained)),
    ]:
        edgesnn("reset", *options)
        assert predictions() == expected
    assert "no undo to reverse" in refusal("reset", "--redo")
    edgesnn("reset", "--undo", "--redo", code=2)


def test_undo_goes_back_past_runs_that_taught_nothing(lesson):
    edgesnn("adapt", *lesson)
    good = STATE.read_bytes()
    edgesnn("adapt", *write_recording("wrong", names=("walk", "run", "rest")), *NUMPY)
    labelled_stream([0], 10)[0].tofile("short.bin")
    for _ in range(3):
        edgesnn("adapt", "--stream", "short.bin", *NUMPY)
    latest = STATE.read_bytes()
    edgesnn("reset", "--undo")
    assert STATE.read_bytes() == good
    edgesnn("reset", "--redo")
    assert STATE.read_bytes() == latest


def test_the_drift_that_runs_without_labels_followed_is_one_step(lesson):
    edgesnn("adapt", *lesson)
    taught = STATE.read_bytes()
    for shift in (0.7, 0.9):
        labelled_stream((0, 1, 2) * 3, 64, shift=shift)[0].tofile("drifted.bin")
        assert summary("adapt", "--stream", "drifted.bin", *NUMPY)["drift"]
    assert "runs without labels" in edgesnn("reset", "--undo").stdout
    assert STATE.read_bytes() == taught


def test_an_export_sets_the_history_aside_with_its_bundle(lesson):
    edgesnn("adapt", *lesson)
    Path("model.state.undo").write_bytes(once := STATE.read_bytes())
    edgesnn("reset")
    write_model("model", random_model(seed=1))
    assert not list(Path().glob("model.state*")) and Path("model.old1.state.undo").exists()
    edgesnn("reset", "--undo", "--model", "model.old1")
    assert Path("model.old1.state").read_bytes() == once


def test_undoing_the_first_adapt_gives_the_pretrained_model(lesson, exam):
    assert "no earlier state" in refusal("reset", "--undo")
    edgesnn("adapt", *lesson)
    edgesnn("reset", "--undo")
    assert predictions() == predictions("--frozen")


@pytest.mark.parametrize(
    "damage", [lambda state: state[:-9], lambda state: b"", lambda state: bytes(512) + state[512:]]
)
@pytest.mark.parametrize("reset_first", [False, True])
def test_the_advice_for_a_damaged_state_works(lesson, exam, damage, reset_first):
    edgesnn("adapt", *lesson)
    once = predictions()
    edgesnn("adapt", *lesson)
    STATE.write_bytes(damage(STATE.read_bytes()))
    assert "model.state" in refusal("adapt", *lesson)
    if reset_first:
        edgesnn("reset")
        assert not STATE.exists()
    edgesnn("reset", "--undo")
    assert predictions() == once


def test_reset_is_refused_while_an_adapt_runs_that_has_not_saved_yet():
    with Live("adapt") as live:
        live.feed(labelled_stream()[0])
        assert not STATE.exists()
        assert "in use" in refusal("reset")


def test_reset_leaves_a_file_that_is_not_state(lesson):
    assert "not an edgesnn state" in refusal("reset", "--state", "sensor.csv")
    assert Path("sensor.csv").exists()


@pytest.mark.parametrize("content", [b"start,end,label\n" * 200, bytes(512) + b"samples!" * 9000])
@pytest.mark.parametrize("options", [(), ("--undo",)])
def test_a_history_does_not_make_another_kind_of_file_a_state(lesson, content, options):
    edgesnn("adapt", *lesson)
    STATE.write_bytes(content)
    assert "not an edgesnn state" in refusal("reset", *options)
    assert STATE.read_bytes() == content


def test_a_class_that_was_never_shown_takes_no_output(lesson):
    assert re.search("Not kept +jupm", edgesnn("adapt", *lesson, "--new-class", "jupm").stdout)
    jumping = *write_recording("jumping", [3]), *NUMPY
    assert summary("adapt", *jumping, "--new-class", "jump")["classes_not_kept"] == []


def test_an_added_class_can_be_removed_and_brought_back():
    lesson = *write_recording(order=(0, 1, 2, 3)), *NUMPY
    edgesnn("adapt", *lesson, "--new-class", "jump")
    learned = STATE.read_bytes()
    assert "part of the bundle" in refusal("remove-class", "jump", "walk")
    assert "'swim'" in refusal("remove-class", "swim")
    assert STATE.read_bytes() == learned
    assert "now rest, walk, run." in edgesnn("remove-class", "Jump").stdout
    assert summary("eval", *write_recording("test", seed=1), *NUMPY)["accuracy"] > 0.85
    edgesnn("adapt", *write_recording("swimming", [4]), *NUMPY, "--new-class", "swim")
    for _ in range(2):
        edgesnn("reset", "--undo")
    assert STATE.read_bytes() == learned


def test_a_new_class_needs_to_be_named_and_a_spare_slot():
    lesson = *write_recording(order=(0, 1, 2, 3)), *NUMPY
    assert "--new-class" in refusal("adapt", *lesson)
    edgesnn("adapt", *lesson, "--new-class", "jump")
    assert summary("eval", *write_recording("test", [3], seed=1), *NUMPY)["recall"]["jump"] > 0.85
    assert "no spare output" in refusal("adapt", *lesson, "--new-class", "swim")


def test_unsure_replaces_exactly_the_answers_below_the_confidence(exam):
    sure, careful = rows(predictions()), rows(predictions("--unsure-below", 0.9005))
    expected = [r["label"] if float(r["confidence"]) > 0.9005 else "unsure" for r in sure]
    assert [r["label"] for r in careful] == expected
    assert 0 < expected.count("unsure") < len(expected)


def test_late_labels_are_learned_within_the_look_back(lesson, exam):
    Path("sensor.csv").write_text("start,end,label,at\n0,2,rest,2.5\n2,4,walk,4\n4.5,6,run,6\n")
    result = summary("adapt", *lesson)
    assert result["late_labels"] == 3
    assert result["labelled_samples"] == {"rest": 75, "walk": 100, "run": 75}
    assert "look-back" in result["notes"][-1]
    assert summary("eval", *exam)["accuracy"] > 0.9


def test_without_labels_adapt_predicts_saves_and_says_so(lesson):
    said = edgesnn("adapt", *lesson[:2], *NUMPY, "--out", "said.csv").stdout
    assert "no sample had a label" in said and STATE.exists()
    assert len(rows(Path("said.csv").read_text())) == 300


def test_a_regression_has_a_column_a_target_and_learns_a_bias():
    write_model("model", random_model(regression=True))
    x, y = regression_stream(bias=1.5)
    y[::2] = np.nan
    np.savez("air.npz", x=x, y=y)
    air = "--stream", "air.npz", *NUMPY
    before = summary("eval", *air)["mean_absolute_error"]
    edgesnn("adapt", *air)
    said = rows(edgesnn("run", *air).stdout)
    assert list(said[0]) == ["sample", "time_s", "co", "no2"]
    error = np.nanmean(np.abs([float(r["co"]) for r in said] - y[:, 0]))
    assert summary("eval", *air)["mean_absolute_error"]["co"] == pytest.approx(error, abs=1e-3)
    assert error < before["co"]


def test_a_regression_without_targets_names_the_option_that_gives_them():
    write_model("model", random_model(regression=True))
    np.savetxt("air.csv", regression_stream()[0], delimiter=",")
    assert "--target-columns" in edgesnn("adapt", "--stream", "air.csv", *NUMPY).stdout
    assert "--target-columns" in refusal("eval", "--stream", "air.csv", *NUMPY)


def test_run_decides_once_for_each_gesture_of_a_folder_and_slides_along_a_log():
    write_model("model", random_model(continuous=False))
    decoding = read_bundle("model").model.decoding
    Path("takes").mkdir()
    for number in range(3):
        np.save(f"takes/{number}.npy", labelled_stream([number], decoding.longest_frames)[0])
    assert len(rows(edgesnn("run", "--stream", "takes", *NUMPY).stdout)) == 3
    np.save("takes/log.npy", labelled_stream(length=decoding.longest_frames)[0])
    assert len(rows(edgesnn("run", "--stream", "takes", *NUMPY).stdout)) > 4


def test_a_class_name_is_not_a_spreadsheet_formula():
    names = ("rest", "walk", "run", "=1+1")
    lesson = *write_recording("test", (0, 1, 2, 3), names=names), *NUMPY
    edgesnn("adapt", *lesson, "--new-class", names[3])
    assert rows(predictions())[-1]["label"] == "'=1+1"


def test_inspect_and_bench_describe_the_model(lesson):
    edgesnn("adapt", *lesson)
    assert summary("inspect")["widths"] == [3, 16, 16, 3]
    assert "model.state: 18 examples" in edgesnn("inspect").stdout
    quick = "bench", *NUMPY, "--seconds", 0.01
    assert "TOO SLOW" in edgesnn(*quick, "--rate", 1e9).stdout
    slow_sensor = summary(*quick, "--rate", 1e-3)["learning"]
    assert slow_sensor["keeps_up"]
    assert slow_sensor["times_real_time"] == pytest.approx(slow_sensor["samples_per_second"] * 1e3)


def test_the_device_commands_import_no_heavy_library():
    labelled_stream()[0].tofile("sensor.bin")
    script = (
        "import sys; from edgesnn.cli import main\n"
        "main('adapt --stream sensor.bin --engine numpy --report r.html'.split(), "
        "standalone_mode=False)\n"
        "sys.exit(bool({'torch', 'onnx', 'onnxruntime', 'numba'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
