"""A simulator of the program that `tilemac_sim.schedule` makes of a design."""

import dataclasses
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from tilemac_build import cache, tools
from tilemac_hw import export

from ..schedule.program import Program
from . import compiler, verilator

_SCHEDULER = Path(__file__).parents[1] / "schedule"
#: The source that turns a program into C++ or Verilog.
WRITER = _SCHEDULER / "program.py"


def program(top: export.Top) -> Path | None:
    """The file of the design's program, if it can have one."""
    if top.libraries:
        return None
    top = dataclasses.replace(top, hash_port=True)
    design, name = top.key(), "program.json"

    def write(folder: Path) -> None:
        export.elaborate(top, "tilemac_sim.schedule", folder / name)
        export.require_unchanged(top, design)

    key = cache.digest(design, _SCHEDULER)
    path = cache.entry("program", key, write, label=f"the schedule ({top.label})") / name
    with path.open(encoding="utf-8") as file:
        return None if file.read(1) == '"' else path


def build(simulator: str, path: Path, harness: Sequence[Path], work: Path, output: Path) -> None:
    """Link the program at `path` into `output`, with the harness in the first of those folders."""
    scheduled = Program.from_json(path.read_text(encoding="utf-8"))
    ports = {port.name: port.words for port in scheduled.ports}
    links: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
    for port, place, pin in scheduled.pins():
        links[port.is_input].append((f"{port.name}[{place}]" if port.words > 1 else port.name, pin))
    compiler.write_header(work, ports, inputs=links[True], outputs=links[False])

    if simulator == "verilator":
        objects = verilator.compile_program(scheduled.verilog("top"), "top", work)
    else:
        (work / "model.h").write_text(scheduled.cxx(), encoding="utf-8")
        flags = [*compiler.PROGRAM_FLAGS, *compiler.NO_LIBRARY]
        objects = compiler.compile_objects(work, {compiler.DESIGN / "program.cc": flags})
    objects += _harness_objects(harness, work / "pins.h")
    compiler.link(work, objects, output, libcxx=simulator == "verilator", wide=False)


def _harness_objects(folders: Sequence[Path], pins: Path) -> list[Path]:
    """The compiled harness, which all designs with the same ports share."""

    def compile_harness(folder: Path) -> None:
        shutil.copyfile(pins, folder / pins.name)
        sources = sorted(folders[0].glob("*.cc"))
        compiler.compile_objects(folder, dict.fromkeys(sources, ("-O2", *compiler.NO_LIBRARY)))
        shutil.rmtree(folder / "zig", ignore_errors=True)

    recipe = compiler.DESIGN / "design.h", Path(compiler.__file__)
    versions = tools.zig().version, sys.platform, *compiler.target()
    key = cache.digest(pins, *folders, *recipe, *versions)
    return sorted(cache.entry("harness", key, compile_harness, label="the harness").glob("*.o"))
