"""The C as a library: its parts stand alone, and all that changes is in a context."""

import graphlib
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from boards import local, raw
from builders import random_model
from cores import Core, needs

from edgesnn.export.c import LIBRARY, write_c
from firmware_sim.qemu.building import ARM_GCC, CORTEX_M4, SANITIZED, STRICT

RECORD = np.dtype([("number", "i4"), ("label", "i4"), ("targets", "f4", 2), ("frame", "i1", 64)])


def test_three_instances_of_two_models_run_interleaved_on_the_core_alone(core_of, tmp_path):
    needs("gcc")
    gestures, gas = core_of("gestures").bundle, core_of("regression").bundle
    write_c(gestures, tmp_path, "gestures")
    write_c(gas, tmp_path, "Gas sensor")
    sources = [*tmp_path.glob("core/*.c"), *tmp_path.glob("*.c")]
    main, program = Path(__file__).with_name("three_instances.c"), tmp_path / "program"
    flags = [*STRICT, *SANITIZED, f"-I{tmp_path}"]
    subprocess.run(["gcc", *flags, main, *sources, "-lm", "-o", program], check=True)

    rng, records = np.random.default_rng(0), np.zeros(360, RECORD)
    records["number"] = rng.integers(0, 3, len(records))
    records["label"] = np.arange(len(records)) // 120 * (records["number"] != 1)
    records["targets"] = rng.normal(10, 2, (len(records), 2))
    records["frame"] = rng.integers(-40, 40, (len(records), 64))
    lines = subprocess.check_output([program], input=records.tobytes()).decode().splitlines()
    found = np.loadtxt(lines[:-3])

    for number, bundle in enumerate([gestures, gas, gestures]):
        runtime, own = local(bundle, marks_recordings=False), records[records["number"] == number]
        labels = own["targets" if bundle is gas else "label"]
        frames = own["frame"][:, : bundle.model.front_end.width]
        wanted = runtime.process_frames(frames, labels)
        runtime.consolidate()
        assert bytes.fromhex(lines[number - 3]) == raw(bundle, runtime.state())
        _, label, value = found[found[:, 0] == number].T
        assert len(value) > 10 and (bundle is gas or (label == wanted.label).all())
        np.testing.assert_allclose(
            value, wanted.values[:, 0] if bundle is gas else wanted.margin, 1e-5, 1e-6
        )


@pytest.fixture(scope="module")
def objects(core_of, tmp_path_factory):
    """The folder of an export's object files, for the Cortex-M4."""
    needs(ARM_GCC)
    folder, exported = tmp_path_factory.mktemp("objects"), core_of("plain").folder
    flags = [*STRICT, *CORTEX_M4, "-O2", "-fstack-usage", "-c"]
    subprocess.run([ARM_GCC, *flags, *exported.rglob("*.c")], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def symbols(objects):
    """Each (file, kind, name), as nm lists them."""
    listed = subprocess.check_output(["arm-none-eabi-nm", "-A", *objects.glob("*.o")], text=True)
    return re.findall(r"(\w+)\.o:\w* +(\w) (\S+)", listed)


def test_the_files_call_one_another_in_no_circle_and_the_core_calls_only_itself(symbols):
    owners = {name: file for file, kind, name in symbols if kind in "TR"}
    uses = {file: set() for file, _, _ in symbols}
    for file, kind, name in symbols:
        if kind == "U" and name in owners:
            uses[file].add(owners[name])
    graphlib.TopologicalSorter(uses).prepare()  # raises if there is a circle

    core = {file.stem for file in LIBRARY.glob("core/*.c")}
    assert all(uses[file] <= core for file in core) and "esn_replay" in uses["esn_stream"]
    assert uses["esn_storage"] == {"esn_state"} and not uses["esn_state"]
    optional = {"esn_classify", "esn_regress", "esn_lessons"}  # so that the linker can drop them
    assert [file for file in uses if uses[file] & optional] == ["edgesnn_model"]


def test_no_file_has_a_variable_or_an_unprefixed_symbol(symbols):
    assert {kind for _, kind, _ in symbols} == set("TtRrU")  # code, constants, and undefined
    assert all(re.match("esn_|edgesnn_model_", name) for _, kind, name in symbols if kind in "TR")


def test_every_stack_frame_has_a_fixed_size(objects):
    frames = [line for file in objects.glob("*.su") for line in file.read_text().splitlines()]
    assert frames and all(line.endswith("\tstatic") for line in frames)


def test_cxx_gets_the_class_names_as_they_were_written(tmp_path):
    needs("gcc", "g++")
    model, names = random_model(), ('*/ "%s" \\', "#x??/\n1", "ü" * 30)
    core = Core(tmp_path / "2 wrists!", replace(model, outputs=replace(model.outputs, names=names)))
    (tmp_path / "main.cpp").write_text("""
        #include <cstdio>
        #include "edgesnn_2_wrists_.h"
        #include "link/esn_link.h"
        int main() {
            static edgesnn_2_wrists_ ram;
            esn_context *ctx = edgesnn_2_wrists__init(&ram);
            const char *const *names = ctx->model->names;
            for (int c = 0; c < 3; c++)
                std::printf("%d %s|", esn_add_class(ctx, names[c]), names[c]);
            return esn_crc(0, "", 0);
        }""")
    sources = ["main.cpp", *core.folder.rglob("*.c")]
    subprocess.run(["gcc", f"-I{core.folder}", *sources, "-lm"], cwd=tmp_path, check=True)
    said = subprocess.check_output([tmp_path / "a.out"]).decode()
    assert said == "".join(f"{index} {name}|" for index, name in enumerate(names))
