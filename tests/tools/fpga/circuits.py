"""Each board's circuit is the one that closed timing. `make circuits` runs this, with no tool.

It is no part of `make test`, since a change to the gateware would then wait for place and route.
"""

import re
from pathlib import Path

import pytest

from tilemac.tools.fpga import design, load_board
from tilemac_hw.boards.board import BOARDS

PAGE = Path(__file__).parents[3] / "docs" / "fpga.md"


@pytest.mark.parametrize("name", BOARDS)
def test_the_docs_figures_are_for_this_circuit(name):
    row = re.search(r"^\| Circuit and seed \|(.*)\|$", PAGE.read_text(encoding="utf-8"), re.M)
    board = load_board(name)
    recorded = row[1].split("|")[BOARDS.index(name)].strip()
    assert recorded == f"`{design.circuit(board)}`, {board.seed}", "run `make bitstreams`"
