"""The memory for one run of a graph: its arena, its state, and its inputs and outputs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tilemac_build import progress

from ...compiler.executable import Executable, Role, Slot
from ...compiler.graph.memory import ARENA_SLOT
from ...compiler.graph.nodes import DTYPES
from ...compiler.graph.weights import WeightPool
from ...compiler.ops.clear import compile_clear
from ...driver import Buffer, Fence
from ...errors import OutOfDeviceMemory
from ..launch import Argument, Launcher
from ..operand import Operand
from ..residency import Matrix
from .upload import upload

#: Fewer zeros cross a link as quickly as the commands that would write them.
_LEAST_CLEARED = 4096


def in_arena(slot: Slot) -> bool:
    """Whether an input or an output has no slot of its own, so that the host must copy it."""
    return slot.index == ARENA_SLOT and slot.role is not Role.ARENA


def padded_pitch(operand: Operand) -> int:
    """The bytes from one row to the next on the device if there is a gap between them, else 0."""
    matrix = operand.storage
    if not isinstance(matrix, Matrix) or matrix.rows == 1:
        return 0
    row_bytes = matrix.columns * matrix.dtype.itemsize
    # The tensor may be the padded rows themselves.
    whole = math.prod(operand.shape) * operand.dtype.itemsize == matrix.rows * matrix.pitch
    return 0 if whole or matrix.pitch <= row_bytes else matrix.pitch


def dense_rows(operand: Operand) -> Matrix:
    """An operand's values with no padding: its own matrix if that will do, or else a copy."""
    if not isinstance(matrix := operand.storage, Matrix):
        return operand.rows(dense=True)
    if padded_pitch(operand):
        return Matrix.of(matrix.read(), dense=True)
    matrix.pitch = matrix.pitch or matrix.columns * matrix.dtype.itemsize
    return matrix


class State:
    """What a graph keeps from one run to the next."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = [slot for slot in slots if slot.role is Role.STATE]
        self._nbytes = max((slot.offset + slot.nbytes for slot in self._slots), default=0)
        self.reset()

    def check(self, slots: Sequence[Slot]) -> None:
        """Refuse to be the state of a graph that has other tensors, or has them elsewhere."""
        if strangers := [it for it in slots if it.role is Role.STATE and it not in self._slots]:
            name, _, _, shape, type, _ = strangers[0]
            raise ValueError(
                f"the shared state has no {name} of {type} and shape {shape} in its place"
            )

    def reset(self) -> None:
        """Start again from zeros."""
        self.matrix = Matrix.of(np.zeros((1, self._nbytes), np.uint8), dense=True)
        self.matrix.in_place = self._blank = True

    def prepare(self, launcher: Launcher) -> None:
        """Behind a slow link, the device writes the first zeros itself."""
        can_clear = launcher.config.lanes and launcher.driver.transport.remote
        if self._blank and can_clear and self._nbytes >= _LEAST_CLEARED:
            self.matrix.host = None
            launcher.launch(compile_clear(self._nbytes, launcher.config), {"zeros": self.matrix})
        self._blank = False

    @property
    def placed_bytes(self) -> int:
        """The device memory that it has taken."""
        return self._nbytes if self.matrix.buffer else 0


class SharedWeights:
    """One copy of the weights of float products, for all the graphs that are loaded with it."""

    def __init__(self, *, with_scales: bool = False) -> None:
        self.pool = WeightPool(with_scales=with_scales)
        self._matrix: Matrix | None = None

    @property
    def matrix(self) -> Matrix:
        """It is made anew if a graph has added weights since."""
        if not self._matrix or self._matrix.columns < self.pool.nbytes:
            self._matrix = None
            self._matrix = Matrix.of(self.pool.image()[None], dense=True)
        return self._matrix

    @property
    def missing_bytes(self) -> int:
        """The device memory that it has yet to take."""
        placed = self._matrix.columns if self._matrix and self._matrix.buffer else 0
        return self.pool.nbytes - placed


class Buffers:
    """A matrix for each of a graph's slots, which all its submissions share."""

    def __init__(
        self,
        launcher: Launcher,
        slots: Sequence[Slot],
        inputs: Mapping[str, Operand],
        state: State | None = None,
        weights: SharedWeights | None = None,
        position: int = 0,
    ) -> None:
        self._launcher, self._slots, self._state = launcher, slots, state
        self._named: dict[str, Matrix] = {}
        self._shared = {Role.STATE: state.matrix} if state else {}
        self._cursors: dict[str, Argument] = {}
        if weights and weights.pool.nbytes:
            self._shared[Role.WEIGHTS] = weights.matrix
        for slot in slots:
            if slot.role is Role.CURSOR:
                positions, stride = slot.shape
                if not 0 <= position < positions:
                    raise ValueError(f"position must be from 0 to {positions - 1}, not {position}")
                self._cursors[slot.name] = self._shared[Role.STATE], position * stride
            elif slot.role is Role.ARENA:
                self._shared[slot.role] = Matrix((1, slot.nbytes), np.dtype(np.uint8), dense=True)
            elif slot.role is Role.INPUT and not in_arena(slot):
                self._named[slot.name] = dense_rows(inputs[slot.name])
            elif slot.role is Role.OUTPUT and not in_arena(slot):
                shape = math.prod(slot.shape[:-1]), math.prod(slot.shape[-1:])
                self._named[slot.name] = Matrix(shape, DTYPES[slot.type], dense=True)
        for slot in filter(in_arena, slots):
            if slot.role is Role.INPUT:
                values = np.ascontiguousarray(inputs[slot.name].values(), DTYPES[slot.type])
                self._arena().write(values.reshape(-1), slot.offset)

    def submit(self, parts: Sequence[Executable], resident: int) -> None:
        """Launch these in turn. The first `resident` stay on the device, and the others leave."""
        launcher = self._launcher
        with progress.task("Running layers", total=sum(part.nbytes for part in parts)) as task:
            for number, part in enumerate(parts):
                try:
                    fence = self._launch(part, stays=number < resident)
                except OutOfDeviceMemory:
                    # The free memory may only be in pieces.
                    launcher.memory.evict_all()
                    fence = self._launch(part, stays=number < resident)
                if number >= resident:
                    fence.wait()
                    launcher.constants(part).buffer = None
                    launcher.context.forget_commands(part.commands)
                elif number == resident - 1 < len(parts) - 1:
                    # Beside this one, the next would run as a moved copy that nothing forgets.
                    fence.wait()
                task.advance(part.nbytes)

    def _launch(self, part: Executable, *, stays: bool) -> Fence:
        launcher = self._launcher
        if launcher.driver.transport.remote:
            # The weights go first, so that each process puts them in the same place.
            if weights := self._shared.get(Role.WEIGHTS):
                upload(launcher, weights)
            if stays and part.constants:
                upload(launcher, launcher.constants(part))
        if self._state:
            self._state.prepare(launcher)
        return launcher.launch(part, {**self._named, **self._cursors}, self._shared)

    def outputs(self) -> dict[str, Operand]:
        """The results by name. Only those in the arena are waited for."""
        found = {}
        for slot in self._slots:
            if slot.role is Role.OUTPUT and in_arena(slot):
                found[slot.name] = Operand(
                    slot.shape, values := np.empty(slot.shape, DTYPES[slot.type])
                )
                self._arena().read(values.reshape(-1), slot.offset)
            elif slot.role is Role.OUTPUT:
                found[slot.name] = Operand(slot.shape, self._named[slot.name])
        return found

    def _arena(self) -> Buffer:
        arena = self._shared[Role.ARENA]
        for fence in arena.fences:
            fence.wait()
        self._launcher.memory.place([arena])
        arena.host = None
        assert arena.buffer is not None
        return arena.buffer
