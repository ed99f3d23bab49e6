"""Matrices in one context's device memory, and which of them are evicted when it is full."""

import functools
import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from tilemac_spec.formats import Format
from tilemac_spec.memory import round_up

from ..driver import Buffer, Context, Fence
from ..errors import OutOfDeviceMemory, TilemacError

T = TypeVar("T")


class Matrix:
    """A 2-D array that is on the host, on the device, or on both. `dense` rows have no padding."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, *, dense: bool = False) -> None:
        self.rows, self.columns = shape
        self.dtype = dtype
        #: What the array is to make of its rows, as a right operand.
        self.format = Format.INT8
        #: A pinned matrix is never evicted. One that changes `in_place` outlives a failed call.
        self.pinned = self.in_place = False
        self.host: np.ndarray | None = None
        self.buffer: Buffer | None = None
        #: The bytes from one row to the next on the device, which are fixed once it is placed.
        self.pitch = self.columns * dtype.itemsize if dense else 0
        #: Whether `buffer` has yet to be given the host's values.
        self.stale = False
        #: The submissions that its values depend on.
        self.fences: list[Fence] = []

    @classmethod
    def of(cls, values: np.ndarray, format: Format = Format.INT8, dense: bool = False) -> "Matrix":
        """A matrix that starts on the host."""
        matrix = cls(values.shape, values.dtype, dense=dense)
        matrix.host, matrix.format = values, format
        return matrix

    def read(self, rows: int | None = None) -> np.ndarray:
        """The first rows, or all: the host's own copy if there is one, else a fresh one."""
        if self.host is not None:
            return self.host[:rows]
        for fence in self.fences:
            fence.wait()
        assert self.buffer is not None
        padded = np.empty((rows or self.rows, self.pitch), np.uint8)
        self.buffer.read(padded)
        return np.ascontiguousarray(padded.view(self.dtype)[:, : self.columns])

    def upload(self, values: np.ndarray) -> None:
        """Write a 2-D array of any strides to the top left corner of the device's copy."""
        if values.dtype == bool:
            # NumPy reads any byte but zero as true, and a view of other data may hold such bytes.
            values = np.minimum(values.view(np.uint8), 1)
        if self.pitch != values.shape[1] * values.itemsize or not values.flags.c_contiguous:
            padded = np.zeros((len(values), self.pitch // values.itemsize), values.dtype)
            padded[:, : values.shape[1]] = values
            values = padded
        assert self.buffer is not None
        self.buffer.write(values.view(np.uint8))


class Residency:
    """Gives matrices their buffers. When memory is short, the least recently used lose theirs."""

    def __init__(self, context: Context, bus_bytes: int) -> None:
        self._context, self._bus_bytes = context, bus_bytes
        #: The least recently used first. A WeakKeyDictionary's callback could swallow Ctrl-C.
        self._evictable: OrderedDict[weakref.ref[Matrix], None] = OrderedDict()

    def pitch(self, row_bytes: int) -> int:
        """Long rows start on a beat, and short ones share a beat without straddling two."""
        if row_bytes < self._bus_bytes:
            return 1 << (row_bytes - 1).bit_length()
        return round_up(row_bytes, self._bus_bytes)

    def place(self, matrices: Collection[Matrix]) -> None:
        """Put these matrices on the device. Nothing is copied unless there is room for all."""
        for matrix in matrices:
            if not matrix.pinned:
                self._evictable[key := weakref.ref(matrix, self._evictable.pop)] = None
                self._evictable.move_to_end(key)
            if matrix.buffer is None:
                matrix.pitch = matrix.pitch or self.pitch(matrix.columns * matrix.dtype.itemsize)
                matrix.stale = matrix.host is not None
                allocate = functools.partial(self._context.allocate, matrix.rows * matrix.pitch)
                matrix.buffer = self.with_room(allocate, keep=matrices)
        for matrix in matrices:
            if matrix.stale:
                matrix.upload(matrix.read())
                matrix.stale = False

    def with_room(self, allocate: Callable[[], T], keep: Collection[Matrix] = ()) -> T:
        """Call `allocate`, evicting matrices other than `keep` for as long as it finds no room."""
        while True:
            try:
                return allocate()
            except OutOfDeviceMemory:
                if not self.evict(keep):
                    raise

    def evict(self, keep: Collection[Matrix] = ()) -> bool:
        """Move the least recently used matrix to the host. Return whether there was one to move."""
        for key in list(itertools.islice(self._evictable, len(keep) + 1)):
            if (matrix := key()) and matrix not in keep:
                try:
                    matrix.host = matrix.read() if matrix.buffer else matrix.host
                except TilemacError:
                    # A failed result has no values to save, and its fence keeps the error.
                    if not any(fence.error for fence in matrix.fences):
                        raise
                matrix.buffer = None
                del self._evictable[key]
                return True
        return False

    def evict_all(self) -> int:
        """Drop the cached commands, evict all that is not pinned, and count the matrices."""
        self._context.forget_commands()
        return sum(iter(self.evict, False))

    def evictable_bytes(self) -> int:
        """The memory that evicting every matrix would free."""
        matrices = (key() for key in list(self._evictable))
        return sum(m.rows * m.pitch for m in matrices if m and m.buffer)
