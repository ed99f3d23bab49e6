"""One design, one harness and one simulator, as a shared library in the cache."""

import shutil
import sys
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
    design = top.key()

    def build(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        backend.build(top, sorted(harness.glob("*.cc")), work, folder / compiler.LIBRARY, trace)
        export.require_unchanged(top, design)
        shutil.rmtree(work)

    recipe = [*sorted(Path(__file__).parent.glob(f"{simulator}*.py")), Path(compiler.__file__)]
    versions = [backend.version(), tools.zig().version, sys.platform, *compiler.target()]
    key = cache.digest(design, harness, compiler.DESIGN, *recipe, *versions, str(trace))
    label = f"the {simulator} simulator ({top.label}{', with waveforms' * trace})"
    return cache.entry(simulator, key, build, label=label) / compiler.LIBRARY
