"""The probing simulator: CXXRTL's model of the design, with chosen signals kept by name."""

import fnmatch
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from tilemac_build import BuildError
from tilemac_hw import export

from ..rtl import build as ordinary
from ..rtl import compiler, cxxrtl, cxxrtl_names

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
    *("engine.sequencer.lookahead__ahead", "control.dispatcher.ring_0.fence"),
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
#: Which of these an array has depends on its size and its formats.
_OPTIONAL = "engine.units.matrix.array."


def library(top: export.Top, signals: Sequence[str] = ()) -> Path:
    """The library's path. It keeps the standard signals, and those that match `signals`."""
    extra = {name for name in signals if not any(matches(name, kept) for kept in STANDARD)}
    patterns = [*STANDARD, *sorted(extra)]
    build, sources = functools.partial(_compile, patterns), (HARNESS, ordinary.HARNESS)
    label = f"the probing simulator ({top.label})"
    return ordinary.cached("probe", top, build, *sources, Path(__file__), *patterns, label=label)


def matches(name: str, pattern: str) -> bool:
    """Whether `name` fits a pattern with `*` and `?`. Brackets are part of many names."""
    return re.fullmatch(_expression(pattern), name) is not None


def _expression(pattern: str) -> str:
    return fnmatch.translate(pattern.replace("[", "[[]"))


def _compile(patterns: Sequence[str], top: export.Top, work: Path, output: Path) -> None:
    kept, marked = re.compile("|".join(map(_expression, patterns))), work / "marked.il"
    netlist = export.netlist(top).read_text(encoding="utf-8")
    marked.write_text(_keep(netlist, kept), encoding="utf-8")
    model, flags = cxxrtl.write_model(marked, top.name, work, trace=False, keep_state=True)
    (work / "members.h").write_text(_members(model, kept), encoding="utf-8")
    sources = {HARNESS / "probe.cc": [*flags, f"-I{ordinary.HARNESS}"]}
    compiler.link(work, compiler.compile_objects(work, sources), output, libcxx=False)


def _keep(netlist: str, kept: re.Pattern[str]) -> str:
    """The netlist, with an attribute that stops Yosys optimising these signals away."""
    lines, scope, found = [], "", []
    for line in netlist.splitlines(keepends=True):
        if line.startswith("module "):
            # Each instance is a module of its own, named for its path from the top.
            scope = f"{line.split()[-1]}.".partition(".")[2]
        elif line.lstrip().startswith("wire "):
            name = line.split()[-1]
            # Amaranth puts a $ in its temporaries, and in a submodule's ports as seen from outside.
            if "$" not in scope + name and kept.fullmatch(scope + name[1:]):
                lines.append("  attribute \\keep 1\n")
                found.append(scope + name[1:])
        lines.append(line)
    for pattern in STANDARD:
        if _OPTIONAL not in pattern and not any(matches(name, pattern) for name in found):
            raise BuildError(f"sim:probe taps {pattern}, and the gateware has no such signal")
    return "".join(lines)


def _members(model: str, kept: re.Pattern[str]) -> str:
    """members.h: the name and the place of each kept signal, and of each memory."""
    signals = [s for s in cxxrtl_names.signals(model) if "$" not in s[0] and kept.fullmatch(s[0])]
    rows = [f'{{"{name}", offsetof(Model, {at}), {bits}}},\n' for name, bits, at in signals]
    for name, bits, at, depth in cxxrtl_names.memories(model):
        stride = f"sizeof(value<{bits}>)"
        rows.append(f'{{"{name}", offsetof(Model, {at}), {bits}, {depth}, {stride}}},\n')
    return f"const Member MEMBERS[] = {{\n{''.join(rows)}{{}}}};\n"
