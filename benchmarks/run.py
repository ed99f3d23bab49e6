"""`make bench`: measure everything, print it, and rewrite the tables and the plot in the docs."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tilemac.tools.bench import table
from tilemac.tools.bench.measure import Measurement
from tilemac.tools.bench.roofline import check_can_plot, roofline
from tilemac.tools.bench.shapes import GROUPS, Shape, parse_shapes
from tilemac_spec.config import PRESETS

from . import targets

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PLOT = PAGE.with_name("roofline.svg")

#: The shapes whose cycles are broken down, and the counters that the array's idle cycles fall in.
_EXPLAINED = Shape(64, 64, 64), Shape(256, 256, 256), Shape(35, 700, 512), Shape(1, 3072, 768)
_STALLS = {
    "Weights": "matrix_stall_weights",
    "Loads": "matrix_stall_load",
    "Stores": "matrix_stall_store",
    "Fetch": "matrix_stall_fetch",
}


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """A table whose columns after the first `labels` are set to the right."""
    rule = ["---"] * labels + ["--:"] * (len(headings) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def breakdown(measured: Measurement) -> list[str]:
    """What the array did in each of a product's cycles."""
    counters = measured.counters
    engine = [counters["matrix_busy"], *(counters[name] for name in _STALLS.values())]
    rest = counters["engine_cycles"] - sum(engine), counters["cycles"] - counters["engine_cycles"]
    return [str(measured.shape), *(f"{cycles:,}" for cycles in (*engine, *rest))]


def replace_section(page: str, name: str, text: str) -> str:
    """The page with `text` between the two markers of that name."""
    start, end = f"<!-- bench:{name} -->", "<!-- /bench -->"
    pattern = f"{start}.*?{end}"
    page, count = re.subn(pattern, lambda _: f"{start}\n{text}\n{end}", page, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"the page must hold {start} once, and holds it {count} times")
    return page


def write_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the file's markers of that name. A run that is cut short loses nothing."""
    draft = page.with_suffix(".tmp")
    draft.write_text(replace_section(page.read_text("utf-8"), name, text), "utf-8")
    draft.replace(page)


def main(scalesim_python: Path) -> None:
    """Nothing is written until everything has been measured."""
    check_can_plot("svg")
    peer_rows = targets.against_scalesim(scalesim_python)
    groups, shapes = zip(*parse_shapes(GROUPS), strict=True)
    rows = list(zip(groups, targets.run("sim", list(shapes)), strict=True))
    by_shape = {measured.shape: measured for _, measured in rows}
    stream_targets, stream_rows = targets.streams()
    reached = [
        *targets.utilisation(by_shape),
        *targets.any_shape(by_shape),
        *stream_targets,
        *targets.host(),
    ]
    sections = {
        "targets": markdown(["Figure", "Reached", "Aim", "Met"], (it.cells() for it in reached)),
        "shapes": markdown(
            ["Group", *table.HEADINGS], ([group, *table.cells(it)] for group, it in rows), labels=2
        ),
        "cycles": markdown(
            ["M x N x K", "Busy", *_STALLS, "Rest", "Firmware"],
            (breakdown(by_shape[shape]) for shape in _EXPLAINED),
        ),
        "streams": markdown(["M x N x K", "Cycles beyond the bound, each"], stream_rows),
        "peer": markdown(["", *map(str, targets.PEER_SHAPES)], peer_rows),
        "machine": f"These figures are from {os.cpu_count()} {platform.machine()} cores, "
        f"{platform.system()} and Python {platform.python_version()}.",
    }
    print(*sections.values(), sep="\n\n")
    page = PAGE.read_text(encoding="utf-8")
    for name, text in sections.items():
        page = replace_section(page, name, text)
    PLOT.write_bytes(roofline(rows, PRESETS["default"], "svg"))
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
