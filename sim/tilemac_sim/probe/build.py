"""The probing simulator: CXXRTL's model of the design, with chosen signals kept by name."""

import fnmatch
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilemac_build import cache, tools
from tilemac_hw import export, yosys

from ..rtl import build as ordinary
from ..rtl import compiler, cxxrtl_eval, cxxrtl_names

HARNESS = Path(__file__).parent / "harness"


def _inside(scope: str, *names: str) -> list[str]:
    return [f"{scope}.{name}" for name in names]


#: What every probing simulator keeps. All else is optimised as usual, which keeps it quick.
STANDARD = (
    *("s_axi_*", "m_axi_*", "irq", "control.counters.busy", "control.dispatcher.staged_context"),
    *_inside("control.guard", *(f"core__{n}" for n in ("adr", "ack", "fetch", "we", "dat_?"))),
    "control.core.cpu.control.sequencer.adr",
    *_inside("engine", "control__running", "control__done", "control__fault.*"),
    *_inside("engine", "control__events.*", "control__job__payload.*"),
    *_inside("engine", "control__job__valid", "control__job__ready"),
    *_inside("engine.*er.guard", "granted__valid", "granted__ready", "granted__payload.fetch"),
    *_inside("engine.*er.guard", "granted__payload.burst.*"),
    *_inside("engine.units", "*_queue.starting", "*_queue.lacks", "*.order__payload.index"),
    *_inside("engine.units", "load.finish.valid", "matrix.finish.valid", "store.finish.valid"),
    *_inside("engine.units.load", "write.*", "write_enables"),
    *_inside("engine.units.store", "read__valid", "read__ready", "read__row"),
    *_inside("engine.units.matrix", "busy", "held", "activations__*", "weights__*"),
    *_inside("engine.units.matrix.array.column_*", "activation_*", "weight*", "next_weight_*"),
    *_inside("engine.units.matrix.array.column_*", "product_*", "partial_*", "sum"),
    *_inside("engine.units.matrix.array.column_*", "shift_1", "swap_1"),
    *_inside("engine.units.accumulators", "update__*", "total_*", "writing_1", "written_row_1"),
)

_SIGNAL = re.compile(r"^\t(?:/\*\w+\*/ )?(?:value|wire)<(\d+)> (p_\w+);$", re.M)
_MEMORY = re.compile(r"^\tmemory<(\d+)> memory_(p_\w+) \{ (\d+)u \};$", re.M)


def library(top: export.Top, signals: Sequence[str] = ()) -> Path:
    """The library's path. It keeps the standard signals, and those that match `signals`."""
    extra = {name for name in signals if not any(matches(name, kept) for kept in STANDARD)}
    patterns, design = [*STANDARD, *sorted(extra)], top.key()

    def build(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        _compile(top, patterns, work, folder / compiler.LIBRARY)
        export.require_unchanged(top, design)
        shutil.rmtree(work)

    sources = [HARNESS, ordinary.HARNESS, compiler.DESIGN, Path(__file__)]
    sources += [Path(str(module.__file__)) for module in (compiler, cxxrtl_eval, cxxrtl_names)]
    versions = [tools.zig().version, sys.platform, *compiler.target()]
    key = cache.digest(design, *sources, *versions, *patterns)
    label = f"the probing simulator ({top.label})"
    return cache.entry("probe", key, build, label=label) / compiler.LIBRARY


def matches(name: str, pattern: str) -> bool:
    """Whether `name` fits a pattern with `*` and `?`. Brackets are part of many names."""
    return re.fullmatch(_expression(pattern), name) is not None


def _expression(pattern: str) -> str:
    return fnmatch.translate(pattern.replace("[", "[[]"))


def _compile(top: export.Top, patterns: Sequence[str], work: Path, output: Path) -> None:
    netlist = export.netlist(top)
    kept = re.compile("|".join(map(_expression, patterns)))
    marked = work / "marked.il"
    marked.write_text(_keep(netlist.read_text(encoding="utf-8"), kept), encoding="utf-8")
    writer = "write_cxxrtl -g0 -O6"
    model = yosys.run(marked, compiler.SIMPLIFY, writer=writer, what="writing the simulator's C++")
    (work / "model.cc").write_text(cxxrtl_eval.rearrange(model, keep_state=True), encoding="utf-8")
    (work / "members.h").write_text(_members(model, kept), encoding="utf-8")
    compiler.write_pins(work, netlist, cxxrtl_names.mangle)

    write_ports = Counter(re.findall(r"\b(memory_\w+)\.update\(", model))
    flags = ["-O2", "-fno-exceptions", "-fno-rtti", "-std=c++23", "-fno-strict-aliasing"]
    flags += [f"-I{ordinary.HARNESS}", "-DTRACE=0", f"-DTOP={cxxrtl_names.mangle(top.name)}"]
    flags += [f"-DMOST_WRITE_PORTS={max(write_ports.values(), default=1)}"]
    objects = compiler.compile_objects(work, {HARNESS / "probe.cc": flags})
    compiler.link(work, objects, output, libcxx=False)


def _keep(netlist: str, kept: re.Pattern[str]) -> str:
    """The netlist, with an attribute that stops Yosys optimising these signals away."""
    lines, scope = [], ""
    for line in netlist.splitlines(keepends=True):
        if line.startswith("module "):
            # Each instance is a module of its own, named for its path from the top.
            scope = f"{line.split()[-1]}.".partition(".")[2]
        elif line.lstrip().startswith("wire "):
            name = line.split()[-1]
            # Amaranth puts a $ in its temporaries, and in a submodule's ports as seen from outside.
            if "$" not in scope + name and kept.fullmatch(scope + name[1:]):
                lines.append("  attribute \\keep 1\n")
        lines.append(line)
    return "".join(lines)


def _members(model: str, kept: re.Pattern[str]) -> str:
    """members.h: the name and the place of each kept signal, and of each memory."""
    struct, rows = model.partition("\tvoid reset() override;")[0], []
    for bits, member in _SIGNAL.findall(struct):
        name = cxxrtl_names._demangle(member)
        if int(bits) and "$" not in name and kept.fullmatch(name):
            rows.append(f'{{"{name}", offsetof(Model, {member}), {bits}}},\n')
    for bits, member, depth in _MEMORY.findall(struct):
        name, place = cxxrtl_names._demangle(member), f"offsetof(Model, memory_{member})"
        rows.append(f'{{"{name}", {place}, {bits}, {depth}, sizeof(value<{bits}>)}},\n')
    return f"const Member MEMBERS[] = {{\n{''.join(rows)}{{}}}};\n"
