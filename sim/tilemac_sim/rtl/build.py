"""One design, one harness and one simulator, as a shared library in the cache.

A library's key is its circuit and not its sources, so an edit that changes no circuit compiles
nothing.
"""

import dataclasses
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tilemac_build import BuildError, cache, tools
from tilemac_hw import export, yosys

from . import compiler, cxxrtl, scheduled, verilator

SIMULATORS = {"verilator": verilator, "cxxrtl": cxxrtl}
#: The accelerator's own harness. Another is a folder of C++ that drives `class Design`.
HARNESS = Path(__file__).parent / "harness"

Builder = Callable[[export.Top, Path, Path], None]


def preferred_simulator() -> str:
    """Verilator, if a usable one is there."""
    try:
        tools.verilator()
    except BuildError:
        return "cxxrtl"
    return "verilator"


def library(
    simulator: str,
    top: export.Top,
    harness: Path = HARNESS,
    trace: bool = False,
    includes: tuple[Path, ...] = (),
    *,
    schedule: bool = True,
) -> Path:
    """The library's path. One built to `trace` writes a waveform, and is slower.

    `includes` are the other folders from which the harness takes headers. Without `schedule`, or
    if the design cannot have one, all of its logic runs in every cycle.
    """
    backend, folders = SIMULATORS[simulator], (harness, *includes)
    label = f"the {simulator} simulator ({top.label}{', with waveforms' * trace})"
    if schedule and not trace and (program := scheduled.program(top)):

        def build_program(work: Path, output: Path) -> None:
            scheduled.build(simulator, program, folders, work, output)

        return _entry(simulator, build_program, program, *folders, label=label)

    def build(design: export.Top, work: Path, output: Path) -> None:
        backend.build(design, sorted(harness.glob("*.cc")), work, output, trace=trace)

    return cached(simulator, top, build, *folders, str(trace), label=label)


def cached(kind: str, top: export.Top, build: Builder, *inputs: Path | str, label: str) -> Path:
    """The library that `build(top, work, output)` makes of the netlist, unless it is cached."""
    top = dataclasses.replace(top, hash_port=True)
    design = top.key()

    def build_netlist(work: Path, output: Path) -> None:
        build(top, work, output)
        export.require_unchanged(top, design)

    return _entry(kind, build_netlist, export.netlist(top), yosys.version(), *inputs, label=label)


def _entry(kind: str, build: Callable[[Path, Path], None], *inputs: Path | str, label: str) -> Path:
    def make(folder: Path) -> None:
        (work := folder / "work").mkdir()
        build(work, folder / compiler.LIBRARY)
        shutil.rmtree(work)

    simulator = "cxxrtl" if kind == "probe" else kind
    recipe = sorted(Path(__file__).parent.glob(f"{simulator}*.py"))
    recipe += [Path(compiler.__file__), Path(scheduled.__file__), scheduled.WRITER]
    versions = [SIMULATORS[simulator].version(), tools.zig().version, sys.platform]
    key = cache.digest(*inputs, compiler.DESIGN, *recipe, *versions, *compiler.target())
    return cache.entry(kind, key, make, label=label) / compiler.LIBRARY
