"""From the tile IR to a command buffer for one Config: the passes, in order."""

import os
from collections.abc import Callable, Iterable

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.config import Config
from tilemac_spec.encoding import encode

from ...errors import CompileError
from ..executable import Executable, Slot
from ..tile.builder import Kernel
from ..tile.ir import Map, PlacedOp
from .allocate import allocate
from .dump import VARIABLE, Dump
from .peel import peel
from .selection import select
from .tokens import place_tokens
from .transposes import allocate_transposing


def check_length(commands: int) -> None:
    """Refuse a program that one submission cannot hold."""
    if commands >= 1 << INDEX_BITS:
        raise CompileError(
            f"the program needs at least {commands:,} commands and a submission holds "
            f"{(1 << INDEX_BITS) - 1:,}; split the work, or use a Config with larger memories"
        )


def place(
    kernel: Kernel, config: Config, after: Callable[..., None] = lambda *_: None
) -> list[PlacedOp]:
    """The kernel with addresses on the chip. `after` hears what each pass made."""
    transposes = config.transpose and any(isinstance(op, Map) and op.transpose for op in kernel.ops)
    allocated = (allocate_transposing if transposes else allocate)(kernel.ops, config)
    after("allocate", allocated)
    after("ramp", peeled := peel(allocated, config))
    return peeled


def lower(
    kernel: Kernel, config: Config, slots: Iterable[Slot] = (), order: Callable = place_tokens
) -> Executable:
    """Compile a kernel, whose views lie in `slots`. `order` gives the commands their tokens."""
    after = Dump(kernel.ops, config).write if os.environ.get(VARIABLE) else lambda *_: None
    commands = select(place(kernel, config, after), config)
    after("select", commands)
    check_length(len(commands))
    order(commands, config)
    after("tokens", commands)
    try:
        encoded = encode(commands)
    except ValueError as error:
        raise CompileError(f"a tile does not fit the command set: {error}") from None
    return Executable(encoded, kernel.macs, config, tuple(slots))
