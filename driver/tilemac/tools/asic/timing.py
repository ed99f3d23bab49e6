"""The slowest path from one flip-flop to another, by OpenSTA, with no wires and an ideal clock."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from tilemac_build import BuildError, cache, process

from . import mapping

REPORT = "path.txt"
_SCRIPT = f"""\
read_liberty {mapping.LIBRARY}
set_cmd_units -time ns
read_verilog {mapping.NETLIST}
link_design tilemac
source tilemac.sdc
puts "period [get_property [get_clocks clk] period]"
report_checks -from [all_registers -clock_pins] -to [all_registers -data_pins] -digits 3
"""
_FACTS = re.compile(
    r"^period (\S+)$.*^Startpoint: (\S+).*^Endpoint: (\S+).*^ *(-?[\d.]+) +slack", re.M | re.S
)


class SlowestPath(NamedTuple):
    """`nanoseconds` is the shortest period that it allows, with the setup time."""

    nanoseconds: float
    start: str
    end: str
    #: OpenSTA's own report, cell by cell.
    report: Path


def slowest_path(mapped: Path, constraints: str, label: str) -> SlowestPath | None:
    """That of a folder from `mapping.mapped`, or None if OpenSTA is not installed."""
    if (sta := shutil.which("sta")) is None:
        return None

    def build(folder: Path) -> None:
        netlist = (mapped / mapping.NETLIST).read_text(encoding="utf-8")
        # OpenSTA does not read the word, which means nothing to a netlist.
        netlist = re.sub(r"^( *(?:input|output|wire)) signed", r"\1", netlist, flags=re.M)
        texts = {mapping.NETLIST: netlist, "tilemac.sdc": constraints, "script.tcl": _SCRIPT}
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        shutil.copyfile(mapped / mapping.LIBRARY, folder / mapping.LIBRARY)
        command = [sta, "-no_init", "-no_splash", "-exit", "script.tcl"]
        said = process.run(command, what="OpenSTA", cwd=folder)
        # It exits with 0 after an error.
        if not (found := _FACTS.search(said)) or re.search(r"^Error", said, re.M):
            raise BuildError(f"OpenSTA found no path:\n{said[-2000:]}")
        (folder / REPORT).write_text(said[found.start() :], encoding="utf-8")
        for name in mapping.NETLIST, mapping.LIBRARY:
            (folder / name).unlink()

    version = process.run([sta, "-version"], what="OpenSTA", timeout=60)
    key = cache.digest(mapped.name, constraints, _SCRIPT, version)
    report = cache.entry("timing", key, build, label=f"the slowest path ({label})") / REPORT
    [(period, start, end, slack)] = _FACTS.findall(report.read_text(encoding="utf-8"))
    return SlowestPath(round(float(period) - float(slack), 3), _plain(start), _plain(end), report)


def _plain(instance: str) -> str:
    """A flip-flop's name, less what Yosys and Amaranth added to it."""
    return re.sub(r"\$_\w*DFF\w*$|\$\d+|\\", "", instance).replace("/", ".")
