"""One open device: its identity, its counters, and the sharing of its memory between contexts."""

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

from tilemac.errors import OutOfDeviceMemory, TilemacError
from tilemac.transport.base import Transport
from tilemac.transport.tracing import Trace
from tilemac_spec.counters import COUNTERS, UNTIMED_COUNTERS
from tilemac_spec.custom import UnitSpec
from tilemac_spec.mailbox import FIRMWARE_VERSION, WATCHDOG_CYCLES
from tilemac_spec.memory import PAGE_BYTES, round_up
from tilemac_spec.registers import HOST, INTERFACE_VERSION, WATCHDOG_BITS
from tilemac_spec.vector import Custom

from .context import BINDINGS_BYTES, Context, window_over
from .heap import FreeList
from .identity import identify
from .link import Link
from .ring import Fence


class Driver:
    """Takes a device over: stops whatever it was doing, loads its firmware and opens a context.

    The driver owns `transport` from here on, and closes it even if opening fails. A job that moves
    no data for `watchdog` cycles is stopped. Any thread may call any method.
    """

    def __init__(self, transport: Transport, *, watchdog: int = WATCHDOG_CYCLES) -> None:
        self.transport = transport
        try:
            if not 0 < watchdog < 1 << WATCHDOG_BITS:
                raise ValueError(
                    f"watchdog must be 1 to {(1 << WATCHDOG_BITS) - 1} cycles, not {watchdog}"
                )
            self.config, self._source_hash = identify(transport)
            self._link = Link(transport, self.config.contexts, watchdog)
            self.core = self._link.core
            #: The first context. It has all the memory below the others'; closing it closes all.
            self.context = Context(self._link, self._link.rings[0], transport.memory, self.close)
        except BaseException:
            transport.close()
            raise
        #: The memory of each other open context, by the index of its ring.
        self._regions: dict[int, range] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def info(self, context: Context | None = None) -> dict[str, Any]:
        """What the device is and how it is doing, as values that JSON can hold."""
        self._link.check()
        with self._link.lock:
            image = self.core.image
            return {
                "uri": self.transport.uri,
                "config": dataclasses.asdict(self.config),
                "units": [_describe(*unit) for unit in enumerate(self.config.units)],
                "interface_version": INTERFACE_VERSION,
                "source_hash": f"{self._source_hash:08x}" if image else None,
                "firmware_version": FIRMWARE_VERSION,
                "firmware": str(image.path) if image else "emulated",
                "clock_mhz": self.transport.clock_mhz,
                "memory_bytes": len(self.transport.memory),
                "free_bytes": (context or self.context).heap.usage()[0],
                "open_contexts": 1 + len(self._regions),
                "log": self.core.log(),
            }

    def counters(self) -> dict[str, int]:
        """The counters, which wrap at COUNTER_BITS. The model has only those that need no clock."""
        names = COUNTERS if self.transport.measures_cycles else UNTIMED_COUNTERS
        halves = [f"{name}_{half}" for name in names for half in ("high", "low", "high")]
        words = iter(self._link.read([HOST[half].address for half in halves]))
        # If the high word changed between its two reads, the low word says which it goes with.
        return {
            name: (before if low >> 31 else after) << 32 | low
            for name, before, low, after in zip(names, words, words, words, strict=False)
        }

    def traffic(self) -> dict[str, int]:
        """What the host has counted: submissions, bytes copied each way, and time on the link."""
        with self._link.lock:
            return dict(self._link.traffic)

    def cancel(self, fences: Collection[Fence]) -> None:
        """Drop submissions whose results nobody wants, without disturbing any other."""
        with self._link.lock:
            if self._link.recovery.usable and (fences := [f for f in fences if not f.done()]):
                self._link.recovery.cancel(fences)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Callable[[], Trace] | None]:
        """Record the device's insides, if they can be seen. It gives a function that reads them."""
        with self._link.lock:
            tracer = self.transport.trace()
        if tracer is None:
            yield None
            return

        def read() -> Trace:
            with self._link.lock:
                return tracer.read()

        try:
            yield read
        finally:
            with self._link.lock:
                tracer.close()

    def open_context(self, nbytes: int) -> Context:
        """Another context, with `nbytes` for its buffers and commands taken from the first's."""
        if operator.index(nbytes) <= 0:
            raise ValueError(f"a context needs some memory, not {nbytes} bytes")
        self._link.check()
        with self._link.lock:
            self._link.check()
            rings = [ring for ring in self._link.rings[1:] if ring.index not in self._regions]
            if not rings:
                raise TilemacError(
                    f"all {self.config.contexts} contexts of {self.transport.uri} are open. "
                    "Close one, or use a Config with more."
                )
            ring = rings[0]
            region = self._find_room(round_up(nbytes + BINDINGS_BYTES, PAGE_BYTES))
            try:
                self._regions[ring.index] = region
                self._confine_first_context()
                return Context(self._link, ring, region, lambda: self._reunite(ring.index))
            except BaseException:
                with contextlib.suppress(TilemacError):
                    self._reunite(ring.index)
                raise

    def close(self) -> None:
        """Stop the device, without waiting for its work. Closing twice is harmless."""
        self._link.recovery.close()

    def _find_room(self, size: int) -> range:
        """Memory for a new context: a gap between the others, or else the top of the first's."""
        boundary = self._boundary()
        gaps = FreeList(range(boundary, self.transport.memory.stop), self._regions.values())
        if gaps.largest >= size:
            return gaps.take(size)
        if not self.context.heap.resize(boundary - size):
            raise OutOfDeviceMemory(
                f"no room for a context of {size:,} bytes at the top of the memory of "
                f"{self.transport.uri}. Ask for less, or open contexts before allocating."
            )
        return range(boundary - size, boundary)

    def _reunite(self, index: int) -> None:
        self._regions.pop(index, None)
        self._confine_first_context()

    def _confine_first_context(self) -> None:
        """Give the first context the memory below all others, and no window on the rest."""
        own = range(self.transport.memory.start, self._boundary())
        self.context.set_window(0, window_over(own)).wait()
        self.context.heap.resize(own.stop)

    def _boundary(self) -> int:
        starts = (region.start for region in self._regions.values())
        return min(starts, default=self.transport.memory.stop)


def _describe(place: int, unit: UnitSpec) -> dict[str, Any]:
    def side(count: int, bits: int, signed: bool) -> str:
        return f"{'' if signed else 'u'}int{bits}" + f"[{count}]" * (not unit.elementwise)

    takes = side(unit.inputs, unit.input_bits, unit.input_signed)
    gives = side(unit.outputs, unit.output_bits, unit.output_signed)
    return {
        "name": unit.name,
        "opcode": Custom.OPCODE + place,
        "signature": f"{takes} -> {gives}",
        "hash": f"{unit.hash:08x}",
    }
