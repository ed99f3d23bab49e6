"""The embedded simulator's general route: Yosys writes the design as C++, and zig compiles it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilemac_hw import export, yosys

from . import compiler, cxxrtl_eval, cxxrtl_names

_PLAIN = ["-O2", *compiler.NO_LIBRARY]


def version() -> str:
    """The version of the tool that writes the model."""
    return yosys.version()


def build(top: export.Top, harness: Sequence[Path], work: Path, output: Path, trace: bool) -> None:
    """Link the design and the harness's sources into `output`, with `work` to write in."""
    model, flags = write_model(export.netlist(top), top.name, work, trace=trace, keep_state=trace)
    if trace:
        (work / "probes.h").write_text(cxxrtl_names.probes(model, top.name), encoding="utf-8")
    sources = {compiler.DESIGN / "cxxrtl.cc": flags} | dict.fromkeys(harness, _PLAIN)
    compiler.link(work, compiler.compile_objects(work, sources), output, libcxx=False)


def write_model(
    netlist: Path, top: str, work: Path, *, trace: bool, keep_state: bool
) -> tuple[str, list[str]]:
    """Write model.cc and pins.h. Returns the C++ as Yosys wrote it, and the flags that it needs."""
    script = compiler.FLATTEN if trace else compiler.SIMPLIFY
    # -O4 keeps every named signal where a waveform can find it.
    writer = f"write_cxxrtl -g0 -O{4 if trace else 6}"
    model = yosys.run(netlist, script, writer=writer, what="writing the simulator's C++")
    rearranged = cxxrtl_eval.rearrange(model, keep_state=keep_state)
    (work / "model.cc").write_text(rearranged, encoding="utf-8")
    compiler.write_pins(work, netlist, cxxrtl_names.mangle)
    write_ports = max(Counter(re.findall(r"\b(memory_\w+)\.update\(", model)).values(), default=1)
    flags = [*_PLAIN, "-std=c++23", "-fno-strict-aliasing", f"-DTRACE={trace:d}"]
    return model, [*flags, f"-DTOP={cxxrtl_names.mangle(top)}", f"-DMOST_WRITE_PORTS={write_ports}"]
