"""The accelerator on FPGA boards. A board of your own is a file that sets `BOARD = Board(...)`."""

from .board import Board
from .ethernet import Rmii

__all__ = ["Board", "Rmii"]
