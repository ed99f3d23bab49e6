"""How far a command reaches into its buffer, for commands that the compiler did not just make.

The device confines a submission to its context. Within that, a stray command would write over
other arrays, so the host checks.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tilemac_spec.commands import COMMAND_BYTES, Command
from tilemac_spec.config import Config
from tilemac_spec.encoding import check_options, decode

from .tokens import accesses_of


class Reach(NamedTuple):
    """The bytes from `start` up to `stop`, counted from a slot's base."""

    slot: int
    start: int
    stop: int
    writes: bool


def reach(command: Command, config: Config) -> Reach | None:
    """The span of memory that a command touches, if it touches any."""
    for access in accesses_of(command, config):
        if isinstance(access.space, int):
            return Reach(access.space, access.start, access.last + 1, access.writes)
    return None


def check_reach(
    commands: bytes, config: Config, sizes: Mapping[int, int], writable: Collection[int]
) -> None:
    """Raise a ValueError unless all commands are legal and keep to buffers of these sizes."""
    for index, at in enumerate(range(0, len(commands), COMMAND_BYTES)):
        try:
            command = decode(commands[at : at + COMMAND_BYTES])
            check_options(command, config)
            span = reach(command, config)
        except ValueError as error:
            raise ValueError(f"saved command {index} is illegal: {error}") from None
        if span and not 0 <= span.start < span.stop <= sizes.get(span.slot, 0):
            raise ValueError(f"saved command {index} reaches outside the buffer in its slot")
        if span and span.writes and span.slot not in writable:
            raise ValueError(f"saved command {index} writes a buffer that the program only reads")
