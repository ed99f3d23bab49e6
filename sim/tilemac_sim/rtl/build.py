"""One design, one harness and one simulator, as a shared library in the cache."""

import functools
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tilemac_build import BuildError, cache, tools
from tilemac_hw import export

from . import compiler, cxxrtl, verilator

SIMULATORS = {"verilator": verilator, "cxxrtl": cxxrtl}
#: The accelerator's own harness. Another is a folder of C++ that drives `class Design`.
HARNESS = Path(__file__).parent / "harness"


def preferred_simulator() -> str:
    """Verilator, if a usable one is there."""
    try:
        tools.verilator()
    except BuildError:
        return "cxxrtl"
    return "verilator"


def library(simulator: str, top: export.Top, harness: Path = HARNESS, trace: bool = False) -> Path:
    """The library's path. One built to `trace` writes a waveform, and is slower."""
    backend = SIMULATORS[simulator]
    build = functools.partial(backend.build, top, sorted(harness.glob("*.cc")), trace=trace)
    label = f"the {simulator} simulator ({top.label}{', with waveforms' * trace})"
    return cached(simulator, top, build, harness, str(trace), label=label)


def cached(
    kind: str, top: export.Top, build: Callable[[Path, Path], None], *inputs: Path | str, label: str
) -> Path:
    """The library that `build(work, output)` makes of `top` and `inputs`, unless it is cached."""
    design, simulator = top.key(), "cxxrtl" if kind == "probe" else kind

    def make(folder: Path) -> None:
        (work := folder / "work").mkdir()
        build(work, folder / compiler.LIBRARY)
        export.require_unchanged(top, design)
        shutil.rmtree(work)

    recipe = [*sorted(Path(__file__).parent.glob(f"{simulator}*.py")), Path(compiler.__file__)]
    versions = [SIMULATORS[simulator].version(), tools.zig().version, sys.platform]
    key = cache.digest(design, *inputs, compiler.DESIGN, *recipe, *versions, *compiler.target())
    return cache.entry(kind, key, make, label=label) / compiler.LIBRARY
