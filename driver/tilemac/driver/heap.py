"""A context's device memory: buffers, and the allocator that they come from."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from typing import TYPE_CHECKING, Any, NamedTuple

from tilemac.errors import OutOfDeviceMemory
from tilemac_spec.commands import COMMAND_BYTES

from .ranges import RangeSet

if TYPE_CHECKING:
    from .link import Link
    from .ring import Fence, Ring

#: What commands need, and no less than the widest bus.
ALIGNMENT = COMMAND_BYTES
#: Command buffers stay on the device until there are more than this, or their room is needed.
CACHED_BUFFERS = 256
CACHED_BYTES = 16 << 20


def round_up(nbytes: int, multiple: int) -> int:
    """The least multiple that holds `nbytes`."""
    return -(-nbytes // multiple) * multiple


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


class Usage(NamedTuple):
    """What is left of a heap, counting memory that a wait or an eviction would give back."""

    free: int
    largest_free: int


class Heap:
    """A first-fit allocator. Its methods need the link's lock, except `check` and `release`.

    Each step takes memory out of one place before putting it in the next. So Ctrl-C between the
    two can mislay a block until the next `_reclaim`, but can never hand one out twice.
    """

    def __init__(self, link: Link, ring: Ring, region: range) -> None:
        self.link, self._ring = link, ring
        self.closed = False
        #: Memory that can be handed out now.
        self._free = RangeSet()
        #: That, and the memory of cached commands and of freed buffers that are still in use.
        self._unclaimed = RangeSet()
        self._released: deque[Block] = deque()
        self._draining: set[Block] = set()
        self._cache: OrderedDict[bytes, Block] = OrderedDict()
        self.grow(region)

    def check(self) -> None:
        """Raise unless the device and this heap's context can be used."""
        self.link.check()
        if self.closed:
            raise ValueError("the context is closed")

    def usage(self) -> Usage:
        """How much can still be allocated."""
        self._collect()
        sizes = [len(span) for span in self._unclaimed]
        return Usage(sum(sizes), max(sizes, default=0))

    def allocate(self, nbytes: int) -> Buffer:
        """A new buffer."""
        span = self._take(nbytes, "a buffer")
        self._unclaimed.remove(span)
        return Buffer(self, Block(span), nbytes)

    def release(self, block: Block) -> None:
        """Take a buffer's memory back. The garbage collector may call this at any moment."""
        self._released.append(block)

    def resident(self, commands: bytes) -> Block:
        """A copy of `commands` on the device, which is made only if there is none already."""
        if block := self._cache.get(commands):
            self._cache.move_to_end(commands)
            return block
        while self._cache and (
            len(self._cache) >= CACHED_BUFFERS or sum(map(len, self._cache)) > CACHED_BYTES
        ):
            self._evict()
        block = Block(self._take(len(commands), "a command buffer"))
        self.link.transport.write_memory(block.span.start, commands)
        self._cache[commands] = block
        return block

    def forget_commands(self) -> None:
        """Empty the cache of command buffers."""
        while self._cache:
            self._evict()

    def grow(self, span: range) -> None:
        """Add memory to the heap."""
        self._unclaimed.add(span)
        self._free.add(span)

    def shrink(self, span: range) -> bool:
        """Take exactly this memory out of the heap, unless a buffer holds some of it."""
        self._collect()
        if self._unclaimed.covers(span) and not self._free.covers(span):
            self._reclaim()
        if not self._free.covers(span):
            return False
        self._free.remove(span)
        self._unclaimed.remove(span)
        return True

    def _take(self, nbytes: int, what: str) -> range:
        size = round_up(max(nbytes, 1), ALIGNMENT)
        self._collect()
        span = self._free.first_fit(size)
        if not span and self._unclaimed.first_fit(size):
            self._reclaim()
            span = self._free.first_fit(size)
        if not span:
            free, largest = self.usage()
            raise OutOfDeviceMemory(
                f"no room for {what} of {nbytes:,} bytes on {self.link.transport.uri}: "
                f"{free:,} are free, and the largest piece is {largest:,}. Free some device arrays."
            )
        self._free.remove(span)
        return span

    def _evict(self) -> None:
        self._draining.add(self._cache.popitem(last=False)[1])

    def _collect(self) -> None:
        while self._released:
            self._draining.add(self._released[0])
            self._unclaimed.add(self._released[0].span)
            self._released.popleft()
        for block in [b for b in self._draining if not b.last_use or b.last_use.settled]:
            self._draining.remove(block)
            self._free.add(block.span)

    def _reclaim(self) -> None:
        """Free all that no buffer holds, by waiting for the context's work."""
        self.forget_commands()
        if self._ring.pending:
            self.link.wait(self._ring.pending[-1])
        self._collect()
        if self._draining:
            # Only a fault's late writes can hold these, and they may have landed by now.
            self.link.poll()
            self._collect()
        free = RangeSet(self._unclaimed)
        for block in self._draining:
            free.remove(block.span)
        self._free = free
