"""A simulator that counts lines and toggles. It keeps the hierarchy, which the usual one drops."""

import re
import shutil
from pathlib import Path

from tilemac_build import cache, tools
from tilemac_hw import export
from tilemac_sim.rtl import build, compiler, verilator

COUNTED = Path(__file__).with_name("counted.cc")
VERILOG = "top.v"


def library(top):
    """The library's path. The Verilog whose lines it counts lies beside it."""

    def build_library(folder):
        work = folder / "work"
        work.mkdir()
        # This statement is there for four-state simulators, and its branch can never be taken.
        text = re.sub(r"if \(_wake_up\) begin end", "", export.verilog(top).read_text())
        (folder / VERILOG).write_text(text)
        _compile(top, folder / VERILOG, work, folder / compiler.LIBRARY)
        shutil.rmtree(work)

    recipe = Path(__file__), COUNTED, build.HARNESS, compiler.DESIGN
    versions = verilator.version(), tools.zig().version, *compiler.target()
    key = cache.digest(top.key(), *recipe, *versions)
    label = f"the simulator for coverage ({top.label})"
    return cache.entry("coverage", key, build_library, label=label) / compiler.LIBRARY


def _compile(top, verilog, work, output):
    tool = tools.verilator()
    arguments = ["--cc", verilog, "--top-module", top.name, "--prefix", "Vtop", "--Mdir", "."]
    arguments += ["--coverage-line", "--coverage-toggle", "-DSYNTHESIS", "-Wno-fatal", "-Wno-lint"]
    arguments += ["--x-assign", "0", "--x-initial", "0", "--no-assert", "--no-timing"]
    tool.run([*arguments, "--output-split-cfuncs", "500"], what="running Verilator", cwd=work)
    compiler.write_pins(work, export.netlist(top), lambda name: name.replace("__", "___05F"))

    once = sorted(work.glob("Vtop*__Slow.cpp"))
    verilator._join(work / "always.cc", sorted(set(work.glob("Vtop*.cpp")) - set(once)))
    verilator._join(work / "once.cc", once)
    root = tool.run(["--getenv", "VERILATOR_ROOT"], what="locating Verilator's headers")
    include = Path(root.splitlines()[-1], "include")
    includes = [f"-I{include}", f"-I{include / 'vltstd'}"]
    flags = [*verilator._DEFINES, *includes, "-DTRACE=0", "-DVM_COVERAGE=1"]
    fast = [work / "always.cc", COUNTED, include / "verilated_cov.cpp", *build.HARNESS.glob("*.cc")]
    sources = {source: ["-O1", *flags] for source in fast} | {work / "once.cc": ["-O0", *flags]}
    objects = [*compiler.compile_objects(work, sources), *verilator._runtime(includes, False)]
    compiler.link(work, objects, output, libcxx=True)
