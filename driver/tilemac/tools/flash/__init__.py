"""Loading a bitstream into a board, and checking that the board then works."""

from .checks import echo_test, self_test
from .ethernet import ethernet_test, ethernet_uri
from .ports import await_port, boards_behind, device_uri, one_of_several
from .programmer import find_programmer, program
from .sdram import sdram_test

__all__ = [
    "await_port",
    "boards_behind",
    "device_uri",
    "echo_test",
    "ethernet_test",
    "ethernet_uri",
    "find_programmer",
    "one_of_several",
    "program",
    "sdram_test",
    "self_test",
]
