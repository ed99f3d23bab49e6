"""Matrices in one context's device memory, and which of them give way when it is full."""

import functools
import weakref
from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from tilemac_spec.formats import Format

from ..driver import Buffer, Context, Fence
from ..errors import OutOfDeviceMemory, TilemacError

T = TypeVar("T")


class Matrix:
    """A 2-D array that is on the host, on the device, or on both."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.rows, self.columns = shape
        self.dtype = dtype
        #: What the array is to make of its rows, as a right operand.
        self.format = Format.INT8
        #: A pinned matrix is never evicted.
        self.pinned = False
        self.host: np.ndarray | None = None
        self.buffer: Buffer | None = None
        #: The bytes from one row to the next in `buffer`.
        self.pitch = 0
        #: Whether `buffer` has yet to be given the host's values.
        self.stale = False
        #: The submissions that write it.
        self.fences: list[Fence] = []

    @classmethod
    def of(cls, values: np.ndarray, format: Format = Format.INT8) -> "Matrix":
        """A matrix that starts on the host."""
        matrix = cls(values.shape, values.dtype)
        matrix.host, matrix.format = values, format
        return matrix

    def read(self) -> np.ndarray:
        """The values: the host's own copy if there is one, else a fresh one from the device."""
        if self.host is not None:
            return self.host
        for fence in self.fences:
            fence.wait()
        assert self.buffer is not None
        return download(self.buffer, (self.rows, self.columns), self.pitch, self.dtype)


def upload(buffer: Buffer, values: np.ndarray, pitch: int) -> None:
    """Write a 2-D array of any strides to a buffer, with its rows `pitch` bytes apart."""
    rows, columns = values.shape
    if values.dtype == bool:
        # NumPy reads any byte but zero as true, and a view of other data may hold such bytes.
        values = np.minimum(values.view(np.uint8), 1)
    if pitch != columns * values.itemsize or not values.flags.c_contiguous:
        padded = np.zeros((rows, pitch // values.itemsize), values.dtype)
        padded[:, :columns] = values
        values = padded
    buffer.write(values.data.cast("B"))


def download(buffer: Buffer, shape: tuple[int, int], pitch: int, dtype: np.dtype) -> np.ndarray:
    """Read a 2-D array from a buffer in one transfer."""
    rows, columns = shape
    padded = np.empty((rows, pitch // dtype.itemsize), dtype)
    buffer.read(padded.data.cast("B"))
    return np.ascontiguousarray(padded[:, :columns])


class Heap:
    """Gives matrices their buffers. When memory is short, the least recently used lose theirs."""

    def __init__(self, context: Context, bus_bytes: int) -> None:
        self.context = context
        self._bus_bytes = bus_bytes
        #: The matrices that have a buffer, the least recently used first. A matrix that nothing
        #: else refers to goes, and its buffer frees itself.
        self._placed: weakref.WeakKeyDictionary[Matrix, None] = weakref.WeakKeyDictionary()

    def pitch(self, row_bytes: int) -> int:
        """Long rows start on a beat, and short ones share a beat without straddling two."""
        if row_bytes < self._bus_bytes:
            return 1 << (row_bytes - 1).bit_length()
        return -(-row_bytes // self._bus_bytes) * self._bus_bytes

    def place(self, matrices: Collection[Matrix]) -> None:
        """Put these matrices on the device. Nothing is copied unless there is room for all."""
        for matrix in matrices:
            self._placed.pop(matrix, None)
            self._placed[matrix] = None
            if matrix.buffer is None:
                matrix.pitch = self.pitch(matrix.columns * matrix.dtype.itemsize)
                matrix.stale = matrix.host is not None
                allocate = functools.partial(self.context.allocate, matrix.rows * matrix.pitch)
                matrix.buffer = self.with_room(allocate, keep=matrices)
        for matrix in matrices:
            if matrix.stale:
                assert matrix.buffer is not None
                upload(matrix.buffer, matrix.read(), matrix.pitch)
                matrix.stale = False

    def pin(self, values: np.ndarray) -> Matrix:
        """Copy an array's rows to the device, where they stay. The host keeps no copy."""
        matrix = Matrix((values.size // values.shape[-1], values.shape[-1]), values.dtype)
        # Room comes first, since reshaping a broadcast view may copy any amount.
        self.place([matrix])
        assert matrix.buffer is not None
        upload(matrix.buffer, values.reshape(matrix.rows, matrix.columns), matrix.pitch)
        matrix.pinned = True
        return matrix

    def release(self, matrix: Matrix) -> None:
        """Take a matrix's buffer away. It is reused once the work that uses it is done."""
        buffer, matrix.buffer = matrix.buffer, None
        self._placed.pop(matrix, None)
        if buffer is not None:
            buffer.free()

    def with_room(self, allocate: Callable[[], T], keep: Collection[Matrix]) -> T:
        """Call `allocate`, evicting matrices other than `keep` for as long as it finds no room."""
        while True:
            try:
                return allocate()
            except OutOfDeviceMemory:
                if not self.evict(keep):
                    raise

    def evict_all(self) -> None:
        """Move every matrix that is not pinned to the host."""
        while self.evict():
            pass

    def evictable_bytes(self) -> int:
        """The memory that evicting every matrix would free."""
        return sum(m.rows * m.pitch for m in self._placed if m.buffer and not m.pinned)

    def evict(self, keep: Collection[Matrix] = ()) -> bool:
        """Move the least recently used matrix to the host. Return whether there was one to move."""
        for matrix in list(self._placed):
            if matrix.buffer and not matrix.pinned and matrix not in keep:
                try:
                    matrix.host = matrix.read()
                except TilemacError:
                    # A result whose submission failed has no values to save. Its fence keeps the
                    # error for whoever reads it.
                    if not any(fence.error for fence in matrix.fences):
                        raise
                self.release(matrix)
                return True
        return False
