"""What nextpnr found: resources, the speed of each clock, and the slowest path."""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from .families import Family


class ClockResult(NamedTuple):
    """A clock's wanted and highest frequencies, and the path that sets the highest."""

    clock_mhz: float
    fmax_mhz: float
    critical_path: dict[str, Any]


def read(folder: Path) -> dict[str, Any]:
    """The report that nextpnr left in this folder."""
    return json.loads((folder / "nextpnr.json").read_bytes())


def resources(nextpnr: dict[str, Any], family: Family) -> dict[str, dict[str, int]]:
    """The used and available counts of each kind of resource."""
    counted = nextpnr["utilization"]
    return {
        kind: {
            "used": math.ceil(sum(counted[cell]["used"] * share for cell, share in cells.items())),
            "available": counted[next(iter(cells))]["available"],
        }
        for kind, cells in family.cells.items()
    }


def clocks(nextpnr: dict[str, Any], main_mhz: float) -> dict[str, ClockResult]:
    """The results for the "main" clock, the "core" clock, which is half of it, and any "rmii"."""
    from tilemac_hw.soc.ethernet.interface import RMII_MHZ

    wanted = {"main": main_mhz, "core": main_mhz / 2, "rmii": RMII_MHZ}
    results = {}
    for net, timing in nextpnr["fmax"].items():
        name = "core" if "core" in net or "half" in net else "main"
        name = "rmii" if "rmii" in net or "lan8720" in net else name
        edge = f"posedge {net}"
        path = next(p for p in nextpnr["critical_paths"] if p["from"] == p["to"] == edge)
        fmax = round(timing["achieved"], 2)
        results[name] = ClockResult(wanted[name], fmax, _summary(path["path"]))
    return results


def hold_violation(log: str) -> str | None:
    """A phrase on a hold violation in nextpnr's log, which alone tells of them.

    On a Gowin's SPX9 block RAM nextpnr counts a hold time four times over. The path that it
    prints is right, and has slack, so those are passed over unless they may hide others.
    """
    paths = log.split("Hold/min time violation for")[1:]
    for path in paths:
        end = re.search(r"^Info: +hold +\S+ +(\S+) Source (\S+)", path, re.M)
        if end is None or float(end[1]) <= 0:
            return f"data reaches {_register_name(end[2]) if end else 'a register'} too soon"
    counts = [int(count) for count in re.findall(r"(\d+) Hold/min time violations", log)]
    if sum(counts) > len(paths):
        return f"nextpnr counts {sum(counts)}, and shows too few to rule them out"
    return None


def _summary(steps: list[dict[str, Any]]) -> dict[str, Any]:
    routing = sum(step["delay"] for step in steps if step["type"] == "routing")
    return {
        "from": _register_name(steps[0]["to"]["cell"]),
        "to": _register_name(steps[-1]["to"]["cell"]),
        "logic_ns": round(sum(step["delay"] for step in steps) - routing, 2),
        "routing_ns": round(routing, 2),
    }


def _register_name(cell: str) -> str:
    # Yosys names a cell after a signal near it, then adds a suffix for each cell between them.
    for suffix in ("_TRELLIS", "_LUT", "_CCU2", "_PFUMX", "_DFF", "_ALU", "_MULT"):
        cell = cell.partition(suffix)[0]
    return cell
