"""`make bench-asic`: the area of `tiny` and `default` in standard cells, into docs/ip.md."""

import sys
from pathlib import Path

from tilemac.tools.asic.report import BLOCKS, measure
from tilemac_spec.config import PRESETS

from .run import markdown, write_section

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "ip.md"
LIBERTY = ROOT.parent / "shared" / "cells" / "sg13g2_stdcell_typ_1p20V_25C.lib"
CONFIGS = ("tiny", "default")


def table(liberty: Path) -> str:
    """A line for each block, with two columns for each Config."""
    reports = [measure(PRESETS[name], liberty) for name in CONFIGS]
    units = (f"`{name}`, {unit}" for name in CONFIGS for unit in ("mm²", "RAM bits"))
    rows = []
    areas = {
        name: [it.blocks[name] for it in reports] for name in BLOCKS if name in reports[0].blocks
    }
    for name, row in (areas | {"**total**": [it.total for it in reports]}).items():
        rows.append(
            [name, *(text for it in row for text in (f"{it.um2 / 1e6:.3f}", f"{it.ram_bits:,}"))]
        )
    paths = [f"{it.path.nanoseconds:.1f} ns" if it.path else "not timed" for it in reports]
    rows.append(["slowest path", *(text for path in paths for text in (path, ""))])
    return markdown(["Block", *units], rows)


if __name__ == "__main__":
    text = table(Path(sys.argv[1]) if sys.argv[1:] else LIBERTY)
    write_section(PAGE, "asic", text)
    print(text)
