"""Compiles an exported C folder with one of the ports here."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgesnn.budget.boards import BOARDS, Board
from edgesnn.errors import EdgeSNNError

HERE = Path(__file__).parent
ARM_GCC = "arm-none-eabi-gcc"
CORTEX_M4 = ("-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
CORTEX_M0_PLUS = ("-mcpu=cortex-m0plus",)
STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror")
# With these, a program stops at the first bad address or undefined behaviour.
SANITIZED = ("-Og", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover")


class Footprint(NamedTuple):
    ram: int  # without the stack
    program: int  # flash, without the two slots


def build_for_arm(
    folder: Path,
    processor: tuple[str, ...] = CORTEX_M4,
    objects: Path | None = None,
    board: Board = BOARDS["stm32f401"],
) -> Path:
    """An image for QEMU's mps2-an386, in the board's memory, with `meter.c` around the core.

    `objects` is a folder that keeps the compiled library, for other models on this processor.
    """
    wrapped = re.findall(r"^WRAPPED\([^,]+, (\w+)", (HERE / "meter.c").read_text(), re.MULTILINE)
    options = [*processor, "-O2", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    sizes = f"--defsym=ram_bytes={board.ram},--defsym=flash_bytes={board.flash}"
    options += ["-nostartfiles", f"-Wl,{sizes},-T,{HERE / 'mps2.ld'}"]
    options += [f"-Wl,--wrap={name}" for name in wrapped]
    port = ("startup.c", "mps2_port.c", "meter.c")
    return _build(ARM_GCC, options, folder, port, "firmware.elf", objects)


def build_for_host(folder: Path, objects: Path | None = None) -> Path:
    return _build("gcc", SANITIZED, folder, ("host_port.c",), "firmware", objects)


def footprint(image: Path) -> Footprint:
    table = _output_of("arm-none-eabi-size", "-A", image)
    size = {name: int(count) for name, count in re.findall(r"^\.(\w+) +(\d+)", table, re.MULTILINE)}
    data = size.get("data", 0)
    return Footprint(ram=data + size["bss"], program=data + size["text"])


def _build(
    compiler: str,
    options: Sequence[str],
    folder: Path,
    port: tuple[str, ...],
    name: str,
    objects: Path | None,
) -> Path:
    models = [file.stem for file in folder.glob("edgesnn_*.h")]
    if len(models) != 1:
        raise EdgeSNNError(f"{folder} must hold one exported model, but has {len(models)}.")
    model = models[0]
    macros = [f'-DMODEL_HEADER="{model}.h"', f"-DMODEL={model}", f"-DMODEL_INIT={model}_init"]
    macros += [f"-D{size}={model.upper()}_{size}" for size in ("SLOT_BYTES", "LINK_FLOATS")]
    library = sorted(folder.resolve().glob("*/esn_*.c"))
    if objects:
        compiled = [objects / f"{file.stem}.o" for file in library]
        if not all(map(Path.exists, compiled)):
            _output_of(compiler, *STRICT, *options, "-c", *library, folder=objects)
        library = compiled
    sources = [*library, folder / f"{model}.c", *(HERE / x for x in port)]
    flags = [*STRICT, *options, *macros, f"-I{folder}"]
    _output_of(compiler, *flags, *sources, "-lm", "-o", folder / name)
    return folder / name


def _output_of(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise EdgeSNNError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout
