"""One design, one harness and one simulator, as a shared library in the cache."""

import dataclasses
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tilemac_build import BuildError, cache, tools
from tilemac_hw import export, yosys

from . import compiler, cxxrtl, verilator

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
) -> Path:
    """The library's path. One built to `trace` writes a waveform, and is slower.

    `includes` are the other folders from which the harness takes headers.
    """
    backend = SIMULATORS[simulator]

    def build(design: export.Top, work: Path, output: Path) -> None:
        backend.build(design, sorted(harness.glob("*.cc")), work, output, trace=trace)

    label = f"the {simulator} simulator ({top.label}{', with waveforms' * trace})"
    return cached(simulator, top, build, harness, *includes, str(trace), label=label)


def cached(kind: str, top: export.Top, build: Builder, *inputs: Path | str, label: str) -> Path:
    """The library that `build(top, work, output)` makes, unless it is cached.

    Its key is the circuit and not the sources, so an edit that changes no circuit compiles nothing.
    """
    top = dataclasses.replace(top, hash_port=True)
    design, simulator = top.key(), "cxxrtl" if kind == "probe" else kind

    def make(folder: Path) -> None:
        (work := folder / "work").mkdir()
        build(top, work, folder / compiler.LIBRARY)
        export.require_unchanged(top, design)
        shutil.rmtree(work)

    recipe = [*sorted(Path(__file__).parent.glob(f"{simulator}*.py")), Path(compiler.__file__)]
    versions = [SIMULATORS[simulator].version(), tools.zig().version, sys.platform]
    versions += [yosys.version(), *compiler.target()]
    key = cache.digest(export.netlist(top), *inputs, compiler.DESIGN, *recipe, *versions)
    return cache.entry(kind, key, make, label=label) / compiler.LIBRARY
