"""A buffer in device memory, as its owner sees it."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .heap import Heap
    from .ring import Fence


class Block:
    """A piece of device memory, and the last submission that uses it."""

    __slots__ = ("last_use", "span")

    def __init__(self, span: range) -> None:
        self.span = span
        self.last_use: Fence | None = None


class Buffer:
    """Bytes in device memory, which start with whatever was there before.

    The host's reads and writes come after every submission already made that uses the buffer. A
    fault in one of those is not raised here: it belongs to whoever waits for that fence.
    """

    __slots__ = ("_block", "_heap", "address", "nbytes")

    def __init__(self, heap: Heap, block: Block, nbytes: int) -> None:
        self._heap = heap
        self.address, self.nbytes = block.span.start, nbytes
        # A list, because `pop` gives the block to exactly one of two threads that free it.
        self._block = [block]

    def __repr__(self) -> str:
        return f"<Buffer of {self.nbytes} bytes at {self.address:#x}>"

    def write(self, data: Any, offset: int = 0) -> None:
        """Copy in the bytes of `data`, which is any C-contiguous buffer."""
        view, link = self._prepare(data, offset), self._heap.link
        with link.lock:
            self._await_uses()
            if view:
                link.transport.write_memory(self.address + offset, view)

    def read(self, into: Any, offset: int = 0) -> None:
        """Fill `into`, which is any writable C-contiguous buffer."""
        if memoryview(into).readonly:
            raise ValueError(f"cannot read into a read-only {type(into).__name__}")
        view, link = self._prepare(into, offset), self._heap.link
        with link.lock:
            self._await_uses()
            if view:
                link.transport.read_memory(self.address + offset, view)
            # These bytes mean nothing if the device was reset at any time since they were written.
            link.read([])

    def free(self) -> None:
        """Give the memory back, to be reused once its submissions have finished.

        This takes no lock and never fails, so a finalizer may call it. A second call does nothing.
        """
        try:
            self._heap.release(self._block.pop())
        except (IndexError, AttributeError):
            return

    __del__ = free

    def block_in(self, heap: Heap) -> Block:
        """This buffer's memory, provided that it still has some and that it is `heap`'s."""
        if heap is not self._heap:
            raise ValueError(f"{self!r} belongs to another context")
        try:
            return self._block[0]
        except IndexError:
            raise ValueError(f"{self!r} has been freed") from None

    def _prepare(self, host: Any, offset: int) -> memoryview:
        view = memoryview(host)
        if not view.c_contiguous:
            raise ValueError("the host's bytes must be C-contiguous")
        if not 0 <= operator.index(offset) <= self.nbytes - view.nbytes:
            raise ValueError(f"{view.nbytes} bytes at offset {offset} do not fit {self!r}")
        # A wait made before the lock is taken lets other threads go on submitting.
        self._await_uses()
        return view.cast("B") if view.nbytes else memoryview(b"")

    def _await_uses(self) -> None:
        self._heap.check()
        if fence := self.block_in(self._heap).last_use:
            self._heap.link.wait(fence)
