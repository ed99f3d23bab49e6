"""Loading a bitstream into a board, and checking that the board then works."""

from .checks import echo_test, self_test
from .ports import await_port, boards_behind, device_uri
from .programmer import find_programmer, program

__all__ = [
    "await_port",
    "boards_behind",
    "device_uri",
    "echo_test",
    "find_programmer",
    "program",
    "self_test",
]
