"""The order of a float graph's commands: weights are fetched early, and a cache row is followed."""

from tilemac_spec.commands import Command, Load, Matmul, Scratchpad
from tilemac_spec.config import Config

from ..executable import Role
from ..passes.footprint import Access
from ..passes.tokens import accesses_of, place_tokens
from .memory import CONSTANT_SLOT, STATE_SLOT, MemoryPlan


def order(memory: MemoryPlan, commands: list[Command], config: Config) -> None:
    """Reorder the commands in place, and give them their tokens."""
    _hoist_weights(commands, {CONSTANT_SLOT, memory.pool_slot if memory.pool else CONSTANT_SLOT})
    reaches = {
        it.index: (it.shape[0], it.shape[1]) for it in memory.slots if it.role is Role.CURSOR
    }

    def accesses(command: Command, config: Config) -> list[Access]:
        """A write through a cursor counts as a write of the state at every position."""
        found = accesses_of(command, config)
        if getattr(command, "slot", None) not in reaches:
            return found
        return [
            it._replace(space=STATE_SLOT, loops=(reaches[it.space], *it.loops))
            if isinstance(it.space, int)
            else it
            for it in found
        ]

    place_tokens(commands, config, accesses if reaches else accesses_of)


def _hoist_weights(commands: list[Command], constant: set[int]) -> None:
    """Move each load of weights up to the Matmul before it.

    The load unit runs in order, so a load that waits for a store holds up all those behind it.
    Weights wait for no store. With one chunk of them ahead, the bus has work while a layer ends.
    """
    ordered: list[Command] = []
    earliest = 0
    for command in commands:
        is_weights = getattr(command, "target", None) is Scratchpad.WEIGHT
        if is_weights and isinstance(command, Load) and command.slot in constant:
            ordered.insert(earliest, command)
            earliest += 1
            continue
        ordered.append(command)
        if is_weights or isinstance(command, Matmul):
            earliest = len(ordered)
    commands[:] = ordered
