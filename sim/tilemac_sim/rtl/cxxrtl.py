"""The embedded simulator: Yosys writes the design as C++, and zig compiles it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilemac_hw import export, yosys

from . import compiler, cxxrtl_text


def version() -> str:
    """The version of the tool that writes the model."""
    return yosys.version()


def build(top: export.Top, harness: Sequence[Path], work: Path, output: Path, trace: bool) -> None:
    """Link the design and the harness's sources into `output`, with `work` to write in."""
    netlist = export.netlist(top)
    script = ["hierarchy -auto-top", "delete t:$print t:$check", "proc -norom -noopt", "flatten"]
    if not trace:
        script += ["opt_expr -keepdc", "opt_clean -purge"]
    # -O4 keeps every named signal where a waveform can find it.
    writer = f"write_cxxrtl -g0 -O{4 if trace else 6}"
    model = yosys.run(netlist, script, writer=writer, what="writing the simulator's C++")
    one_pass = "bool converged = true;" in model
    (work / "model.cc").write_text(cxxrtl_text.split_eval(model, one_pass), encoding="utf-8")
    compiler.write_pins(work, netlist, cxxrtl_text.mangle)
    if trace:
        (work / "probes.h").write_text(cxxrtl_text.probes(model, top.name), encoding="utf-8")

    write_ports = Counter(re.findall(r"\b(memory_\w+)\.update\(", model))
    plain = ["-fno-exceptions", "-fno-rtti"]
    flags = [*plain, "-O1", "-std=c++23", "-fno-strict-aliasing", f"-DTRACE={trace:d}"]
    flags += [f"-DTOP={cxxrtl_text.mangle(top.name)}", f"-DSETTLES_IN_ONE_PASS={one_pass:d}"]
    flags += [f"-DMOST_WRITE_PORTS={max(write_ports.values(), default=1)}"]
    sources = {compiler.DESIGN / "cxxrtl.cc": flags} | {file: [*plain, "-O2"] for file in harness}
    compiler.link(work, compiler.compile_objects(work, sources), output, libcxx=False)
