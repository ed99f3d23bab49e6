"""Lets a submission's loads start while the one before it runs, by double buffering.

The compiler fills each scratchpad from address 0, so two submissions would always collide there.
Of those small enough, every other one is therefore moved to the scratchpads' upper halves.
"""

import functools
from dataclasses import replace

from tilemac_spec.commands import COMMAND_BYTES, Command, Matmul, Scratchpad, ScratchpadWrite, Store
from tilemac_spec.config import Config
from tilemac_spec.encoding import IllegalCommand, decode_all, encode
from tilemac_spec.registers import OVERLAP

from ..compiler.executable import Executable
from ..compiler.passes.footprint import SPACES, footprint
from ..compiler.vector.footprint import VECTOR_COMMANDS, vector_footprint
from ..driver import Fence

#: A longer submission gains too little to be worth the host's time.
_MOST_COMMANDS = 256
_CACHED = 256
_LOWER, _UPPER = 0, 1
_SCRATCHPADS: dict[object, Scratchpad] = {space: it for it, space in SPACES.items()}


def arrange(
    executable: Executable, last: Fence, last_commands: bytes, config: Config
) -> tuple[bytes, int]:
    """The commands and flags to submit, for work that uses no memory which `last` writes."""
    commands = executable.commands
    # Hand-written commands, which have no Config, may count on what a scratchpad holds already.
    if not executable.config or last.number != last.ring.submitted:
        return commands, 0
    # Where reads and writes share one bus, mixing them only adds turnarounds and missed rows.
    if config.memory_bits:
        return commands, 0
    if max(len(commands), len(last_commands)) > _MOST_COMMANDS * COMMAND_BYTES:
        return commands, 0
    mine, theirs = _half_used(commands, config), _half_used(last_commands, config)
    if mine == _LOWER and theirs == _UPPER:
        return commands, OVERLAP
    if mine == theirs == _LOWER and (moved := _in_upper_halves(commands, config)):
        return moved, OVERLAP
    return commands, 0


def _half(scratchpad: Scratchpad, config: Config) -> int:
    return scratchpad.size(config) // 2


@functools.lru_cache(_CACHED)
def _half_used(commands: bytes, config: Config) -> int | None:
    """The half of the scratchpads that the commands keep to, if they keep to one."""
    try:
        decoded = decode_all(commands)
    except IllegalCommand:
        return None
    halves = set()
    for command in decoded:
        find = vector_footprint if isinstance(command, VECTOR_COMMANDS) else footprint
        for access in find(command, config):
            if (scratchpad := _SCRATCHPADS.get(access.space)) is not None:
                # The array reads whole vectors, past a Matmul's depth, and those must fit too.
                last = access.last + config.activation_bytes * (scratchpad is Scratchpad.ACTIVATION)
                halves |= {at // _half(scratchpad, config) for at in (access.start, last)}
    return halves.pop() if len(halves) == 1 else None


@functools.lru_cache(_CACHED)
def _in_upper_halves(commands: bytes, config: Config) -> bytes | None:
    """The same work there, unless it uses the vector unit."""
    decoded = decode_all(commands)
    if any(isinstance(command, VECTOR_COMMANDS) for command in decoded):
        return None
    return encode(_moved(command, config) for command in decoded)


def _moved(command: Command, config: Config) -> Command:
    if isinstance(command, ScratchpadWrite):
        return replace(command, local=command.local + _half(command.target, config))
    if isinstance(command, Matmul):
        activation = command.activation + _half(Scratchpad.ACTIVATION, config)
        weight = command.weight + _half(Scratchpad.WEIGHT, config)
        return replace(command, activation=activation, weight=weight)
    assert isinstance(command, Store)
    return replace(command, bias=command.bias + _half(Scratchpad.PARAMETER, config))
