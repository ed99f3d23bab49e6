"""One submission as it is built: its kernel, and the constants that the kernel loads."""

from collections.abc import Callable, Hashable

import numpy as np

from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ..tile.ir import Load, Map, Op, Tile, Type
from ..tile.layout import ceil_div
from ..vector.emitter import Emitter
from .memory import CONSTANT_SLOT, MemoryPlan
from .nodes import DTYPES, Tensor
from .region import Region
from .weights import lay_out


class Builder:
    """A layer adds itself to this in fragments, which leave nothing on the chip for one another."""

    def __init__(self, memory: MemoryPlan, config: Config) -> None:
        self._memory, self._config = memory, config
        self.start_kernel()
        self.constants = bytearray()
        #: Useful multiply-accumulates, where the kernel counts the zeros between groups too.
        self.macs = 0
        self._placed: dict[Hashable, Region] = {}

    def start_kernel(self) -> None:
        """Go on with an empty kernel, and the same constants."""
        self.emitter = Emitter()
        self.kernel = self.emitter.kernel
        #: No fewer than the commands that the kernel will make.
        self.commands = 0

    def add(self, fragment: "Fragment", most_bytes: float, most_commands: int) -> bool:
        """Add a fragment, unless it would take the constants and the commands past these limits."""
        ops, length, macs = len(self.kernel.ops), len(self.constants), self.macs
        fragment(self)
        commands = self.commands + self.most_commands(ops)
        if (
            len(self.constants) + commands * COMMAND_BYTES <= most_bytes
            and commands <= most_commands
        ):
            self.commands = commands
            return True
        del self.kernel.ops[ops:], self.constants[length:]
        self._placed = {key: at for key, at in self._placed.items() if at.offset < length}
        self.macs = macs
        return False

    def constant(self, key: Hashable, make: Callable[[], np.ndarray], type: Type) -> Region:
        """The place of `make()`, which is stored once for each key."""
        if key not in self._placed:
            values = make().astype(DTYPES[type], copy=False)
            offset = round_up(len(self.constants), self._config.bus_bytes)
            self.constants += bytes(offset - len(self.constants))
            self.constants += values.tobytes()
            self._placed[key] = Region.dense(CONSTANT_SLOT, offset, values.shape, type)
        return self._placed[key]

    def row(self, values: np.ndarray | None, columns: range, type: Type) -> Tile | None:
        """Load part of a constant vector, if there is one."""
        if values is None:
            return None
        whole = self.constant(("row", id(values), type), lambda: values.reshape(1, 1, -1), type)
        return self.kernel.load(whole.cut(range(1), range(1), columns).view())

    def place(self, tensor: Tensor, *, written: bool = False) -> tuple[int, int]:
        """The slot and the offset of a tensor's bytes. An update may write through another slot."""
        if (values := tensor.values) is None:
            return self._memory.place(tensor, written=written)
        if (pool := self._memory.pool) and (offset := pool.find(values)) is not None:
            return self._memory.pool_slot, offset
        return self.constant((id(values), tensor.type), lambda: values, tensor.type)[:2]

    def weights(self, tensor: Tensor) -> tuple[int, int]:
        """The slot and the offset of a nest's weights."""
        if pool := self._memory.pool:
            return self._memory.pool_slot, pool.offset(tensor)
        key = "weights", id(tensor.values), tensor.type
        return self.constant(key, lambda: lay_out(tensor), Type.INT8)[:2]

    def region(
        self, tensor: Tensor, shape: tuple[int, ...] | None = None, *, written: bool = False
    ) -> Region:
        """Where a tensor is, under its own shape, or if it has no gaps another of the same size."""
        base, region = self._memory.aliases[tensor]
        slot, offset = self.place(base, written=written)
        if shape is not None:
            return Region.dense(slot, offset, shape, tensor.type)
        return region._replace(slot=slot, offset=offset + region.offset)

    def most_commands(self, first: int = 0) -> int:
        """No fewer than the commands of the kernel's operations from this one on."""
        return sum(map(self._most_commands, self.kernel.ops[first:]))

    def _most_commands(self, op: Op) -> int:
        if isinstance(op, Map):
            runs = ceil_div(op.tile.columns, 4 * self._config.cols) if op.bias or op.shifts else 1
            return 2 * runs
        if isinstance(op, Load):
            return 1 + sum(side > 0 for pair in op.padding for side in pair)
        return 2


#: Writes one block of a layer's output.
Fragment = Callable[[Builder], None]
