"""What is checked of saved commands before they run."""

from tilemac_spec.commands import SLOTS
from tilemac_spec.config import Config

from ..compiler.executable import Executable, Role
from ..compiler.passes.reach import check_reach


def check_executable(executable: Executable, config: Config) -> None:
    """Raise a ValueError unless the commands are legal and keep to the executable's slots."""
    sizes: dict[int, int] = {}
    for slot in executable.slots:
        if not 0 <= slot.index < SLOTS or min(slot.offset, *slot.shape, 0) < 0:
            raise ValueError(f"saved slot {slot.name!r} has an impossible index, offset or shape")
        sizes[slot.index] = max(sizes.get(slot.index, 0), slot.offset + slot.nbytes)
    # An arena and the constants have sizes of their own, whatever lies inside them.
    for slot in executable.slots:
        size = len(executable.constants) if slot.role is Role.CONSTANTS else slot.nbytes
        if slot.role in (Role.ARENA, Role.CONSTANTS) and sizes[slot.index] > size:
            raise ValueError(f"a saved slot reaches outside the {slot.role}")
    # A cursor is the states' buffer from some position on, and so has least room at the last.
    states = max((s.offset + s.nbytes for s in executable.slots if s.role is Role.STATE), default=0)
    for slot in executable.slots:
        if slot.role is Role.CURSOR:
            positions, stride = slot.shape
            sizes[slot.index] = states - (positions - 1) * stride
    writable = {s.index for s in executable.slots if s.role not in (Role.INPUT, Role.CONSTANTS)}
    check_reach(executable.commands, config, sizes, writable)
