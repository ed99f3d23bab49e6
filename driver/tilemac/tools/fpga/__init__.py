"""From a board to a bitstream, with open tools."""

from .build import Build, build_bitstream, load_board

__all__ = ["Build", "build_bitstream", "load_board"]
