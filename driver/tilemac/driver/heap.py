"""A context's device memory: its buffers, its cache of command buffers, and their allocator."""

import bisect
import operator
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tilemac.errors import OutOfDeviceMemory
from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.memory import round_up

from .link import Link
from .ring import Fence, Ring

#: What commands need, and no less than the widest bus.
ALIGNMENT = COMMAND_BYTES
#: Command buffers stay on the device until there are more than this, or their room is needed.
CACHED_BUFFERS = 256
CACHED_BYTES = 16 << 20


@dataclass(eq=False, slots=True)
class Block:
    """A piece of device memory, and the last submission that uses it."""

    span: range
    last_use: Fence | None = None


@dataclass(eq=False)
class Claim:
    """A block is taken for as long as its claim exists."""

    block: Block


class Buffer:
    """Bytes in device memory, which start with whatever was there before.

    The host's reads and writes come after every submission already made that uses the buffer. A
    fault in one of those is not raised here: it belongs to whoever waits for that fence.
    """

    def __init__(self, heap: "Heap", claim: Claim, nbytes: int) -> None:
        self._heap, self.address, self.nbytes = heap, claim.block.span.start, nbytes
        self._claim: Claim | None = claim

    def __repr__(self) -> str:
        return f"<Buffer of {self.nbytes} bytes at {self.address:#x}>"

    def write(self, data: Any, offset: int = 0) -> None:
        """Copy in the bytes of `data`, which is any C-contiguous buffer."""
        view, link = self._prepare(data, offset), self._heap.link
        with link.lock:
            self._await_uses()
            link.write_memory(self.address + offset, view)

    def read(self, into: Any, offset: int = 0) -> None:
        """Fill `into`, which is any writable C-contiguous buffer."""
        if memoryview(into).readonly:
            raise ValueError(f"cannot read into a read-only {type(into).__name__}")
        view, link = self._prepare(into, offset), self._heap.link
        with link.lock:
            self._await_uses()
            link.read_memory(self.address + offset, view)

    def free(self) -> None:
        """As dropping the buffer: its memory is reused once its submissions have finished."""
        self._claim = None

    def block_in(self, heap: "Heap") -> Block:
        """This buffer's memory, provided that it still has some and that it is `heap`'s."""
        if heap is not self._heap:
            raise ValueError(f"{self!r} belongs to another context")
        if not (claim := self._claim):
            raise ValueError(f"{self!r} has been freed")
        return claim.block

    def _prepare(self, host: Any, offset: int) -> memoryview:
        if not (view := memoryview(host)).c_contiguous:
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


class FreeList:
    """The holes that some spans leave in a region. Each change is a binary search."""

    def __init__(self, region: range, taken: Iterable[range] = ()) -> None:
        #: Each hole's (size, start) in order, its stop by its start, and its start by its stop.
        self._by_size: list[tuple[int, int]] = []
        self._stops: dict[int, int] = {}
        self._starts: dict[int, int] = {}
        self.nbytes, start = 0, region.start
        for span in [*sorted(taken, key=lambda span: span.start), range(region.stop, region.stop)]:
            self.add(range(start, span.start))
            start = span.stop

    @property
    def largest(self) -> int:
        """The size of the largest hole."""
        return self._by_size[-1][0] if self._by_size else 0

    def widened(self, span: range) -> range:
        """A span that is taken, with the holes on either side of it."""
        return range(
            self._starts.get(span.start, span.start), self._stops.get(span.stop, span.stop)
        )

    def add(self, span: range) -> None:
        """Give back a span, which joins the holes beside it."""
        if span:
            hole = self.widened(span)
            self._remove(range(hole.start, span.start))
            self._remove(range(span.stop, hole.stop))
            bisect.insort(self._by_size, (len(hole), hole.start))
            self._stops[hole.start], self._starts[hole.stop] = hole.stop, hole.start
            self.nbytes += len(hole)

    def take(self, nbytes: int) -> range:
        """The start of the smallest hole that is large enough. There must be one."""
        size, start = self._by_size[bisect.bisect_left(self._by_size, (nbytes, 0))]
        self._remove(hole := range(start, start + size))
        self.add(hole[nbytes:])
        return hole[:nbytes]

    def _remove(self, hole: range) -> None:
        if hole:
            del self._by_size[bisect.bisect_left(self._by_size, (len(hole), hole.start))]
            del self._stops[hole.start], self._starts[hole.stop]
            self.nbytes -= len(hole)


class Heap:
    """A best-fit allocator. Its methods need the link's lock, except `check`.

    Ctrl-C loses no memory: the free list is only an index of the blocks, and is made again if a
    change to it was cut short. No Python runs when a claim dies, so none can swallow the signal.
    """

    def __init__(self, link: Link, ring: Ring, region: range) -> None:
        self.link, self._ring, self._region = link, ring, region
        self.closed = False
        self._holes, self._indexed = FreeList(region), True
        self._held: dict[weakref.ref[Claim], Block] = {}
        self._released: deque[weakref.ref[Claim]] = deque()
        #: Blocks with no claim, which a submission may still be using.
        self._draining: set[Block] = set()
        self._cache: OrderedDict[bytes, Claim] = OrderedDict()

    def check(self) -> None:
        """Raise unless the device and this heap's context can be used."""
        self.link.check()
        if self.closed:
            raise ValueError("the context is closed")

    def usage(self) -> tuple[int, int]:
        """The free bytes and their largest piece, once commands are evicted and work has ended."""
        self._collect()
        spans = [b.span for b in (*self._draining, *(c.block for c in self._cache.values()))]
        largest, run = self._holes.largest, range(0)
        for span in map(self._holes.widened, sorted(spans, key=lambda span: span.start)):
            run = range(run.start, span.stop) if run and span.start <= run.stop else span
            largest = max(largest, len(run))
        return self._holes.nbytes + sum(map(len, spans)), largest

    def allocate(self, nbytes: int) -> Buffer:
        """A new buffer."""
        return Buffer(self, self._claim(nbytes, "a buffer"), nbytes)

    def resident(self, commands: bytes) -> Block:
        """A copy of `commands` on the device, which is made only if there is none already."""
        if commands not in self._cache:
            while len(self._cache) >= CACHED_BUFFERS or sum(map(len, self._cache)) > CACHED_BYTES:
                self._cache.popitem(last=False)
            claim = self._claim(len(commands), "a command buffer")
            self.link.write_memory(claim.block.span.start, commands)
            self._cache[commands] = claim
        self._cache.move_to_end(commands)
        return self._cache[commands].block

    def forget_commands(self, only: bytes | None = None) -> None:
        """Empty the cache of command buffers, or drop `only` one."""
        self._cache.pop(only, None) if only else self._cache.clear()

    def resize(self, stop: int) -> bool:
        """Wait for the context's work, then make the heap end at `stop`, if no buffer is beyond."""
        self._reclaim()
        if stop < self._region.start or any(span.stop > stop for span in self._taken()):
            return False
        self._indexed, self._region = False, range(self._region.start, stop)
        return True

    def _claim(self, nbytes: int, what: str) -> Claim:
        size = round_up(max(nbytes, 1), ALIGNMENT)
        self._collect()
        if self._holes.largest < size <= self.usage()[1]:
            self._reclaim()
        if self._holes.largest < size:
            free, largest = self.usage()
            raise OutOfDeviceMemory(
                f"no room for {what} of {nbytes:,} bytes on {self.link.transport.uri}: "
                f"{free:,} are free, and the largest piece is {largest:,}. Free some device arrays."
            )
        self._indexed = False
        claim = Claim(Block(self._holes.take(size)))
        self._held[weakref.ref(claim, self._released.append)] = claim.block
        self._indexed = True
        return claim

    def _taken(self) -> list[range]:
        return [block.span for block in (*self._held.values(), *self._draining)]

    def _collect(self) -> None:
        if not self._indexed:
            self._holes = FreeList(self._region, self._taken())
        self._indexed = False
        while self._released:
            if block := self._held.get(self._released[0]):
                self._draining.add(block)
                del self._held[self._released[0]]
            self._released.popleft()
        for block in [b for b in self._draining if not b.last_use or b.last_use.settled]:
            self._draining.remove(block)
            self._holes.add(block.span)
        self._indexed = True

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
