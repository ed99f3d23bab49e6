"""The embedded simulator: Yosys writes the design as C++, and zig compiles it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilemac_hw import export, yosys

from . import compiler, cxxrtl_eval, cxxrtl_names


def version() -> str:
    """The version of the tool that writes the model."""
    return yosys.version()


def build(top: export.Top, harness: Sequence[Path], work: Path, output: Path, trace: bool) -> None:
    """Link the design and the harness's sources into `output`, with `work` to write in."""
    netlist = export.netlist(top)
    script = compiler.FLATTEN if trace else compiler.SIMPLIFY
    # -O4 keeps every named signal where a waveform can find it.
    writer = f"write_cxxrtl -g0 -O{4 if trace else 6}"
    model = yosys.run(netlist, script, writer=writer, what="writing the simulator's C++")
    (work / "model.cc").write_text(cxxrtl_eval.rearrange(model, keep_state=trace), encoding="utf-8")
    compiler.write_pins(work, netlist, cxxrtl_names.mangle)
    if trace:
        (work / "probes.h").write_text(cxxrtl_names.probes(model, top.name), encoding="utf-8")

    write_ports = Counter(re.findall(r"\b(memory_\w+)\.update\(", model))
    plain = ["-O2", "-fno-exceptions", "-fno-rtti"]
    flags = [*plain, "-std=c++23", "-fno-strict-aliasing", f"-DTRACE={trace:d}"]
    flags += [f"-DTOP={cxxrtl_names.mangle(top.name)}"]
    flags += [f"-DMOST_WRITE_PORTS={max(write_ports.values(), default=1)}"]
    sources = {compiler.DESIGN / "cxxrtl.cc": flags} | dict.fromkeys(harness, plain)
    compiler.link(work, compiler.compile_objects(work, sources), output, libcxx=False)
