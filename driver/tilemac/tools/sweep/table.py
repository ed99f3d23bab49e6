"""A sweep's results: the CSV file, and each Config's standing among the others."""

import csv
import dataclasses
import io
import itertools
import math
import re
from typing import Any

from .space import PARAMETERS

VERSION = 1
COLUMNS = (
    *("version", "config", "workload", "board"),
    *("cycles", "cycles_source", "format", "host_operators"),
    *("luts", "flip_flops", "multipliers", "block_rams", "area_source", "fits"),
    *("fmax_mhz", "fmax_source", "microseconds", "pareto", "error"),
    *PARAMETERS,
    *("cell_um2", "ram_bits", "area_um2"),
)

#: What a spreadsheet may take for something else: whatever does not start with a letter, but for
#: a shape; a truth value; and a month with a number.
_NOT_PLAINLY_TEXT = re.compile(
    r"(?!\d+x\d+x\d+\b)[\W\d]|(true|false)$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W\d]*\d$",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Standing:
    """A Config with every figure. Its time is that of one run of each workload, at its Fmax."""

    config: str
    cycles: int
    microseconds: float
    #: None in standard cells.
    luts: int | None
    fmax_mhz: float
    fits: bool
    #: Whether it is on the Pareto front of size and time, among the Configs that fit.
    pareto: bool = False
    #: None on a board.
    area_um2: float | None = None

    @property
    def size(self) -> float:
        """What it is ranked by, besides its time."""
        return self.area_um2 or self.luts or 0


def standings(rows: list[dict[str, Any]]) -> list[Standing]:
    """The Configs of which no point failed, the quickest first."""
    complete = []
    for name, group in itertools.groupby(rows, lambda row: row["config"]):
        points = list(group)
        if not any(point["error"] for point in points):
            cycles, first = sum(point["cycles"] for point in points), points[0]
            time = _microseconds(cycles, first["fmax_mhz"])
            figures = first.get("luts"), first["fmax_mhz"], first["fits"]
            complete.append(Standing(name, cycles, time, *figures, area_um2=first.get("area_um2")))

    ranked, front = [], (math.inf, math.inf)
    for one in sorted(complete, key=lambda one: (one.microseconds, one.size)):
        here = (one.size, one.microseconds)
        if one.fits and here <= front:
            front, one = here, dataclasses.replace(one, pareto=True)
        ranked.append(one)
    return ranked


def as_csv(rows: list[dict[str, Any]], ranked: list[Standing], board: str) -> bytes:
    """A line for each point, in UTF-8 with the byte-order mark that spreadsheets need."""
    front = {one.config: one.pareto for one in ranked}
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for row in rows:
        cells = row | {"version": VERSION, "board": board, "pareto": front.get(row["config"], "")}
        if not row["error"]:
            cells["microseconds"] = _microseconds(row["cycles"], row["fmax_mhz"])
        writer.writerow(_cell(cells.get(column, "")) for column in COLUMNS)
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _microseconds(cycles: int, mhz: float) -> float:
    return round(cycles / mhz, 3)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    value = " ".join(value.splitlines())
    # Where lists are written with semicolons, a spreadsheet starts a new cell at each.
    value = re.sub(r""";(?=[\s"]*[=+\-@])""", r"\g<0>'", value)
    return f"'{value}" if _NOT_PLAINLY_TEXT.match(value) else value
