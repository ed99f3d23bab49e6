"""The allocator of a context's device memory, and its cache of command buffers."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from tilemac.errors import OutOfDeviceMemory
from tilemac_spec.commands import COMMAND_BYTES

from .buffer import Block, Buffer
from .ranges import RangeSet

if TYPE_CHECKING:
    from .link import Link
    from .ring import Ring

#: What commands need, and no less than the widest bus.
ALIGNMENT = COMMAND_BYTES
#: Command buffers stay on the device until there are more than this, or their room is needed.
CACHED_BUFFERS = 256
CACHED_BYTES = 16 << 20


def round_up(nbytes: int, multiple: int) -> int:
    """The least multiple that holds `nbytes`."""
    return -(-nbytes // multiple) * multiple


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
        self.link, self._ring, self._start = link, ring, region.start
        self.closed = False
        #: Memory that can be handed out now.
        self._free = RangeSet([region])
        #: That, and the memory of cached commands and of freed buffers that are still in use.
        self._unclaimed = RangeSet([region])
        self._held: set[Block] = set()
        self._released: deque[Block] = deque()
        self._draining: set[Block] = set()
        self._cache: OrderedDict[bytes, Block] = OrderedDict()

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
        block = Block(self._take(nbytes, "a buffer"))
        self._unclaimed.remove(block.span)
        self._held.add(block)
        return Buffer(self, block, nbytes)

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

    def resize(self, stop: int) -> bool:
        """Wait for the context's work, then make the heap end at `stop`, if no buffer is beyond."""
        self._reclaim()
        if stop < self._start or any(b.span.stop > stop for b in self._held | self._draining):
            return False
        self._free = RangeSet()
        self._unclaimed = _without([range(self._start, stop)], self._held)
        self._free = _without(self._unclaimed, self._draining)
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
            block = self._released[0]
            self._draining.add(block)
            self._held.discard(block)
            self._unclaimed.add(block.span)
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
        self._free = _without(self._unclaimed, self._draining)


def _without(spans: Iterable[range], blocks: Iterable[Block]) -> RangeSet:
    rest = RangeSet(spans)
    for block in blocks:
        rest.remove(block.span)
    return rest
