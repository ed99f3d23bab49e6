"""A board's design as Amaranth writes it, before any other tool has run."""

import contextlib
import dataclasses
import gc
import os
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tilemac_build import cache
from tilemac_hw import export

from . import vendors
from .families import Ecp5, family_of

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

_UNTESTED = """\
These files are UNTESTED. tilemac has not run this platform's tools on them, so it does not know
whether the design meets timing. {fit}

Run build_top.sh (or build_top.bat) with those tools on PATH, and read their timing report before
you load the result. The net "half", which clocks the control core, is the main clock divided by
two. Paths between the two are timed, so look for hold violations there.
"""


def sources(board: "Board", *, bring_up: bool = False) -> Path:
    """The folder of the board's netlist, constraints and build script.

    It is elaborated in this process, since a Board may hold any Python object.
    """
    from tilemac_hw.boards.clocks import Clocks
    from tilemac_hw.boards.stamp import Stamp
    from tilemac_hw.boards.top import BoardTop, BringUp

    platform = board.platform()
    if platform.default_clk is None or ("uart", 0) not in platform.resources:
        raise ValueError(f"the platform of {board.name} needs a default clock and a uart resource")
    family = family_of(platform)
    if board.ethernet and not bring_up and not isinstance(family, Ecp5):
        raise ValueError(f"{board.name} names pins for Ethernet, which only an ECP5 can have")
    make_clocks = family.clocks if family else Clocks

    def write(folder: Path) -> None:
        clocks = make_clocks(platform.default_clk_frequency / 1e6, board.clock_mhz)
        ethernet = board.ethernet is not None
        stamp = Stamp(family.lut_pins, ethernet=ethernet) if family and not bring_up else None
        design = BringUp(board) if bring_up else board.system(stamp=stamp)
        os.environ.setdefault("AMARANTH_USE_YOSYS", "builtin")
        platform.prepare(BoardTop(board, design, clocks, stamp), emit_src=False).extract(folder)
        if family is None:
            vendors.prepare(folder)
            known = vendors.find_part(platform)
            fit = "By estimate it may fit." if known else "Nor does it know this part's size."
            (folder / "UNTESTED.txt").write_text(_UNTESTED.format(fit=fit))

    choices = dataclasses.replace(board, platform=type(platform), seed=0)
    key = cache.digest(
        repr((choices, bring_up, family and family.part, platform.resources, platform.connectors)),
        Path(vendors.__file__),
        export.elaboration_key(*export.board_sources(board.config)),
    )
    with _without_unused_warnings():
        return cache.entry("board", key, write, label=f"the design for {board.name}")


def circuit(board: "Board", *, bring_up: bool = False) -> str:
    """A digest of what the open tools are given. The same digest and seed give the same layout."""
    family = family_of(board.platform())
    if family is None:
        raise ValueError(f"the open tools cannot build for the platform of {board.name}")
    folder = sources(board, bring_up=bring_up)
    files = [folder / "top.il", folder / family.constraints]
    script = family.synthesis_script(board.queues_in_blocks)
    return cache.digest(*files, script, *family.part_arguments(), *family.route_arguments())[:12]


@contextlib.contextmanager
def _without_unused_warnings() -> Iterator[None]:
    """Amaranth warns of each part that an error left unused, which would bury the error."""
    from amaranth.hdl import UnusedElaboratable

    try:
        yield
    except BaseException as error:
        with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
            traceback.clear_frames(error.__traceback__)
            gc.collect()
        raise
