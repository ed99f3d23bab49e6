"""A GTKWave save file that opens a waveform at the signals most worth seeing."""

import contextlib
import fnmatch
import itertools
import re
from pathlib import Path

from vcd.gtkw import GTKWSave

#: Groups of patterns, in the order in which a submission passes through the design.
_GROUPS = {
    "host": ["clk", "irq", "s_axi_awvalid", "s_axi_awaddr", "s_axi_wdata", "s_axi_ar[va]*"],
    "control core": [f"control.guard.core__{name}" for name in ("ack", "fetch", "we", "adr")],
    "submission": [f"engine.control__{name}" for name in ("job__valid", "running", "done")],
    "tokens": ["engine.units.*_queue.starting", "engine.units.*_queue.lacks"],
    "reads": [f"m_axi_{name}" for name in ("arvalid", "arready", "araddr", "rvalid", "rdata")],
    "load": ["engine.units.load.write_enables"],
    "matrix": [f"engine.units.matrix.{name}" for name in ("busy", "held", "*s__address")],
    "one MAC": [
        f"engine.units.matrix.array.column_0.{name}"
        for name in ("activation_0", "next_weight_0", "weight_0", "product_0", "sum")
    ],
    "accumulators": [
        f"engine.units.accumulators.{name}" for name in ("writing_1", "written_row_1", "total_0")
    ],
    "writes": [f"m_axi_{name}" for name in ("awvalid", "awaddr", "wvalid", "wdata", "bvalid")],
}
_SIGNED = re.compile(r"\.(column_0\.\w+|total_0)$")


def write_layout(waveform: Path) -> None:
    """Write NAME.gtkw beside NAME.vcd. One that is there may be the user's own, and stays."""
    if not waveform.is_file():
        return
    signals = _signals(waveform)
    with (
        contextlib.suppress(FileExistsError, PermissionError),
        waveform.with_suffix(".gtkw").open("x", encoding="utf-8", errors="replace") as file,
    ):
        layout = GTKWSave(file)
        layout.dumpfile(str(waveform))
        layout.savefile()
        for group, patterns in _GROUPS.items():
            with layout.group(group):
                for name in itertools.chain(*(fnmatch.filter(signals, each) for each in patterns)):
                    layout.trace(signals[name], datafmt="signed" if _SIGNED.search(name) else "hex")


def _signals(waveform: Path) -> dict[str, str]:
    """GTKWave's name for each signal, by its path inside the design."""
    signals, scopes = {}, []
    with waveform.open(encoding="ascii", errors="replace") as file:
        for line in file:
            match line.split():
                case ["$scope", _, name, *_]:
                    scopes.append(name)
                case ["$upscope", *_]:
                    scopes.pop()
                case ["$var", _, bits, _, name, *_] if "tilemac" in scopes:
                    path = ".".join([*scopes[scopes.index("tilemac") + 1 :], name])
                    vector = f"[{int(bits) - 1}:0]" if bits != "1" else ""
                    signals[path] = ".".join([*scopes, name]) + vector
                case ["$enddefinitions", *_]:
                    break
    return signals
