"""A context: a region of device memory, the windows that confine jobs to it, and a ring."""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Self

from tilemac_spec.commands import COMMAND_BYTES, SLOTS
from tilemac_spec.mailbox import MAX_COMMANDS, RING_ENTRIES, Entry, Request, window_words
from tilemac_spec.memory import ADDRESS_BITS, PAGE_BITS, PAGE_BYTES, WINDOWS, Window

from .heap import Block, Buffer, Heap
from .link import Link
from .ring import Fence, Ring

#: Each context keeps this much of its memory for bindings: a record for each entry of its ring.
BINDINGS_BYTES = RING_ENTRIES * COMMAND_BYTES
NO_WINDOW = Window(0, 0, readable=False, writable=False)
_BINDINGS = struct.Struct(f"<{SLOTS}I")

#: What a slot can be bound to: a buffer, a buffer from some offset on, or nothing.
Binding = Buffer | tuple[Buffer, int] | None


def window_over(region: range) -> Window:
    """A window that lets jobs read and write these whole pages."""
    return Window(region.start // PAGE_BYTES, region.stop // PAGE_BYTES - 1, True, True)


class Context:
    """Submissions to one context run in order, and can touch no other context's memory."""

    def __init__(self, link: Link, ring: Ring, region: range, on_close: Callable[[], None]) -> None:
        self._link, self._ring, self._on_close = link, ring, on_close
        self._bindings = region.start
        #: The allocator, of all the region but the bindings.
        self.heap = Heap(link, ring, region[BINDINGS_BYTES:])
        #: The windows that will hold for the next submission.
        self.windows = [window_over(region)] + [NO_WINDOW] * (WINDOWS - 1)
        # A command that uses an unbound slot should fault, so those point far from any memory.
        memory, space = link.transport.memory, 1 << ADDRESS_BITS
        self._unbound = (memory.stop + (space - len(memory)) // 2) % space
        for fence in [self.set_window(*numbered) for numbered in enumerate(self.windows)]:
            fence.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def largest_free(self) -> int:
        """The largest buffer that can be allocated. Submitting needs room for the commands too."""
        self.heap.check()
        with self._link.lock:
            return self.heap.usage()[1]

    def allocate(self, nbytes: int) -> Buffer:
        """A new buffer, aligned to 64 bytes. If need be, this waits for freed ones to drain."""
        nbytes = operator.index(nbytes)
        if nbytes < 0:
            raise ValueError(f"cannot allocate {nbytes} bytes")
        self.heap.check()
        with self._link.lock:
            return self.heap.allocate(nbytes)

    def load(self, commands: bytes) -> bytes:
        """Encoded commands, as `submit` takes them. It is the engine that checks each one."""
        self.heap.check()
        commands = commands if type(commands) is bytes else bytes(memoryview(commands))
        count, rest = divmod(len(commands), COMMAND_BYTES)
        if rest or not 1 <= count <= MAX_COMMANDS:
            raise ValueError(
                f"a command buffer holds 1 to {MAX_COMMANDS:,} commands of {COMMAND_BYTES} bytes "
                f"each, which {len(commands):,} bytes are not"
            )
        return commands

    def forget_commands(self, only: bytes | None = None) -> None:
        """Give up the cached copies of command buffers, which may split the free memory."""
        with self._link.lock:
            self.heap.forget_commands(only)

    def submit(self, commands: bytes, buffers: Sequence[Binding] = (), flags: int = 0) -> Fence:
        """Run commands on `buffers`, waiting only for room in the ring. `flags` may be OVERLAP."""
        if len(buffers) > SLOTS:
            raise ValueError(f"a submission can bind {SLOTS} buffers, not {len(buffers)}")
        link, ring = self._link, self._ring
        self._make_room()
        with link.lock:
            self._make_room()
            if ring.faulted:
                # Commands that went wrong once may also have written over their neighbours.
                self.heap.forget_commands()
                ring.faulted = False
            resident = self.heap.resident(commands)
            bases, blocks = self._bind(buffers)
            bindings = self._bindings + ring.submitted % RING_ENTRIES * COMMAND_BYTES
            link.write_memory(bindings, _BINDINGS.pack(*bases))
            entry = Entry(len(commands) // COMMAND_BYTES | flags, resident.span.start, bindings)
            link.traffic["submissions"] += 1
            return self._post(entry, [resident, *blocks])

    def timestamp(self) -> Fence:
        """A fence whose `clock` is taken once all earlier submissions have ended."""
        return self.request(Entry(Request.TIMESTAMP))

    def set_window(self, index: int, window: Window) -> Fence:
        """Change one of the windows for all later submissions. The first spans the context."""
        if not 0 <= index < WINDOWS:
            raise ValueError(f"a context has windows 0 to {WINDOWS - 1}, not {index}")
        if not all(0 <= page < 1 << ADDRESS_BITS - PAGE_BITS for page in window[:2]):
            raise ValueError(f"{window} has a page outside the {ADDRESS_BITS}-bit address space")
        fence = self.request(Entry(Request.WINDOW + index, *window_words(window)))
        self.windows[index] = window
        return fence

    def request(self, entry: Entry) -> Fence:
        """Put an entry in the ring as it is. The caller keeps alive any memory that it names."""
        self._make_room()
        with self._link.lock:
            self._make_room()
            return self._post(entry, [])

    def synchronize(self) -> None:
        """Wait for all submissions so far. Their faults are left for their fences to raise."""
        self.heap.check()
        with self._link.lock:
            pending = list(self._ring.pending)
        if pending:
            self._link.wait(pending[-1])

    def close(self) -> None:
        """Wait for the submissions, then give up the memory. Closing twice is harmless."""
        if self.heap.closed or not self._link.recovery.usable:
            return
        self.synchronize()
        with self._link.lock:
            if not self.heap.closed:
                self.synchronize()
                self.heap.closed = True
                self._on_close()

    def _make_room(self) -> None:
        """Callers do this before taking the lock, so as not to wait with it; and again after."""
        self.heap.check()
        self._link.make_room(self._ring)

    def _bind(self, buffers: Sequence[Binding]) -> tuple[list[int], list[Block]]:
        bases, blocks = [self._unbound] * SLOTS, []
        for slot, binding in enumerate(buffers):
            if binding is None:
                continue
            buffer, offset = binding if isinstance(binding, tuple) else (binding, 0)
            if not isinstance(buffer, Buffer):
                raise TypeError(f"slot {slot} must be bound to a Buffer, not {buffer!r}")
            if not 0 <= offset <= buffer.nbytes:
                raise ValueError(f"slot {slot} is bound at offset {offset}, outside {buffer!r}")
            blocks.append(buffer.block_in(self.heap))
            bases[slot] = buffer.address + offset
        return bases, blocks

    def _post(self, entry: Entry, blocks: list[Block]) -> Fence:
        fence = Fence(self._link, self._ring, entry)
        earlier = [block.last_use for block in blocks]
        try:
            for block in blocks:
                block.last_use = fence
            self._link.post(fence)
        except BaseException:
            if self._ring.submitted < fence.number:
                # Interrupted before it was submitted, so nothing may be left waiting for it.
                for block, last_use in zip(blocks, earlier, strict=True):
                    block.last_use = last_use
            raise
        return fence
