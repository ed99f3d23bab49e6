"""`tilemac asic`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tilemac_spec.config import PRESETS

from . import report
from .options import ConfigOption, JsonOption, UnitOption, parse_config, with_units

CAVEAT = (
    "Wires are left out, of both area and delay, and so are the clock tree and the RAMs, whose "
    "bits are counted apart. A chip will be larger and slower."
)


def asic(
    liberty: Annotated[
        Path, typer.Option("--liberty", metavar="FILE", help="The standard cells, as a .lib file.")
    ],
    config: ConfigOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Map the accelerator to standard cells, and show its area by block and its slowest path."""
    from ..saved.listing import config_name
    from ..tools.asic.report import measure

    chosen = with_units(parse_config(config) or PRESETS["default"], unit)
    found = measure(chosen, liberty.expanduser())

    cells = [("Block", "Area, um2", "Cells", "RAM bits")]
    for name, area in [*found.blocks.items(), ("total", found.total)]:
        cells.append((name, f"{area.um2:,.0f}", f"{area.cells:,}", f"{area.ram_bits:,}"))
    width = max(len(row[0]) for row in cells)
    lines = [f"{config_name(chosen)} in {report.printable(found.library)}"]
    lines.append(report.table([(name.ljust(width), *rest) for name, *rest in cells], str.rjust))
    if path := found.path:
        lines += [
            f"Slowest path between flip-flops: {path.nanoseconds:.2f} ns "
            f"({1000 / path.nanoseconds:.0f} MHz)",
            f"  from {path.start}\n  to   {path.end}\n  Cell by cell: {path.report}",
        ]
    else:
        lines.append("For the slowest path, install OpenSTA, so that `sta` is on PATH.")

    result: dict[str, Any] = {"config": config_name(chosen), "library": found.library}
    result |= found.total._asdict()
    result["blocks"] = [{"name": name} | area._asdict() for name, area in found.blocks.items()]
    result |= {"slowest_path": path and path._asdict(), "netlist": found.netlist, "note": CAVEAT}
    report.show(result, "\n".join([*lines, CAVEAT]), as_json)
