"""A design's size and speed, from an estimate, from synthesis, or from place and route."""

import operator
from typing import TYPE_CHECKING, NamedTuple

from . import build, estimate, report, vendors
from .estimate import Resources
from .families import Family, family_of

if TYPE_CHECKING:
    from tilemac_hw.boards import Board


class Size(NamedTuple):
    """Each source is "estimate", "synthesis" or "layout"."""

    resources: Resources
    resources_source: str
    fits: bool
    fmax_mhz: float
    fmax_source: str


def require_sizable(board: "Board") -> tuple[Family, Resources]:
    """The board's family and what its part holds."""
    family = family_of(board.platform())
    if family is None or (part := vendors.find_part(family.platform)) is None:
        raise ValueError(f"nothing can be sized for {board.name}, whose part tilemac does not know")
    return family, part.capacity


def size_up(board: "Board", method: str) -> Size:
    """Figures from `method`, or from an earlier step if that shows that the design cannot fit."""
    family, capacity = require_sizable(board)
    resources, source = estimate.likely_resources(board, family.costs), "estimate"
    if method != "estimate" and not estimate.shortfalls(resources, capacity):
        resources, source = _used(build.count(board, family), family), "synthesis"
    fits = estimate.has_room(resources, capacity)
    if method != "layout" or source == "estimate" or any(map(operator.gt, resources, capacity)):
        fmax = estimate.likely_fmax(board.config, family.costs)
        return Size(resources, source, fits, fmax, "estimate")

    found = report.read(build.route(board, family))
    clocks = report.clocks(found, board.clock_mhz)
    fmax = min(clocks["main"].fmax_mhz, 2 * clocks["core"].fmax_mhz)
    return Size(_used(found, family), "layout", True, fmax, "layout")


def _used(nextpnr: dict[str, object], family: Family) -> Resources:
    counts = report.resources(nextpnr, family)
    return Resources(**{kind: count["used"] for kind, count in counts.items()})
