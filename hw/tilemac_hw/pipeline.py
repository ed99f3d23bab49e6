"""Registers between blocks: fixed delays, stream stages, skid buffers, forks and queues.

Data registers have no reset. Only the flags that say whether they mean anything do.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import fifo, stream, wiring
from amaranth.lib.wiring import In, Out


def delay(m: Module, value: Any, cycles: int, *, name: str, reset: bool = False) -> Any:
    """`value` as it was `cycles` ago."""
    for step in range(cycles):
        later = Signal(value.shape(), name=f"{name}_{step + 1}", reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def fires(channel: Any) -> Value:
    """Whether a stream hands over its payload in this cycle."""
    return channel.valid & channel.ready


def link(source: Any, sink: Any) -> list[Any]:
    """The statements that join two streams' `valid` and `ready`, when their payloads differ."""
    return [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]


@contextmanager
def stage(m: Module, source: Any, sink: Any, *, name: str) -> Iterator[Any]:
    """One register from stream to stream, at full rate. The body sets it from the source."""
    held = Signal(sink.payload.shape(), name=name, reset_less=True)
    m.d.comb += [sink.payload.eq(held), source.ready.eq(~sink.valid | sink.ready)]
    with m.If(source.ready):
        m.d.sync += sink.valid.eq(source.valid)
    with m.If(fires(source)):
        yield held


def fork(m: Module, source: Any, *sinks: Any, skip: Sequence[Any] = ()) -> None:
    """Hand each item to all the sinks at once. No sink's `ready` may depend on its `valid`.

    `skip` has a condition for each sink, under which it is left out.
    """
    pairs = list(zip_longest(sinks, skip, fillvalue=Const(0)))
    m.d.comb += source.ready.eq(Cat(sink.ready | skipped for sink, skipped in pairs).all())
    m.d.comb += [sink.valid.eq(fires(source) & ~skipped) for sink, skipped in pairs]


def half_rate(m: Module, source: Any, *, name: str, unless: Any = 0) -> Any:
    """The same stream, at most every other cycle, so that the source's `ready` is a register.

    The source must keep `valid` set until it sees `ready`. Under `unless` it goes at full rate.
    """
    sink = stream.Signature(source.payload.shape()).create(path=(name,))
    taken = Signal(name=f"{name}_taken")
    m.d.comb += [sink.payload.eq(source.payload), sink.valid.eq(source.valid & ~taken)]
    m.d.comb += source.ready.eq(Mux(unless, sink.ready, taken))
    m.d.sync += taken.eq(Mux(unless, 0, fires(sink)))
    return sink


def skid(m: Module, source: Any, *, name: str) -> Any:
    """The same stream a cycle later, at full rate, with registers for `valid` and `ready` alike.

    The item that arrives in the cycle when the sink stalls waits in a spare register.
    """
    sink = stream.Signature(source.payload.shape()).create(path=(name,))
    held = Signal(source.payload.shape(), name=f"{name}_held", reset_less=True)
    spare = Signal.like(held, name=f"{name}_spare", reset_less=True)
    spare_full = Signal(name=f"{name}_spare_full")
    m.d.comb += [sink.payload.eq(held), source.ready.eq(~spare_full)]
    with m.If(~spare_full):
        m.d.sync += [spare.eq(source.payload), spare_full.eq(source.valid)]
    with m.If(~sink.valid | sink.ready):
        m.d.sync += [held.eq(Mux(spare_full, spare, source.payload)), spare_full.eq(0)]
        m.d.sync += sink.valid.eq(spare_full | source.valid)
    return sink


def holder(m: Module, source: Any, *, name: str) -> Any:
    """The same stream through one register, which takes an item only while it is empty."""
    sink = stream.Signature(source.payload.shape()).create(path=(name,))
    held = Signal(source.payload.shape(), name=f"{name}_held", reset_less=True)
    m.d.comb += [sink.payload.eq(held), source.ready.eq(~sink.valid)]
    with m.If(~sink.valid):
        m.d.sync += [held.eq(source.payload), sink.valid.eq(source.valid)]
    with m.Elif(sink.ready):
        m.d.sync += sink.valid.eq(0)
    return sink


class Queue(wiring.Component):
    """A first-in, first-out queue of `depth` items and an output register. Latency: 2 cycles.

    `i.ready` is a register. `room` is for a pipeline that cannot stall: while it is set, such a
    pipeline may start an item that arrives up to `slack` cycles later.
    """

    def __init__(self, shape: Any, *, depth: int, slack: int = 0) -> None:
        self._fifo = fifo.SyncFIFOBuffered(width=len(Value.cast(Signal(shape))), depth=depth + 1)
        # `room` is registered, so it lags the level by one item more.
        self._high_water = depth - slack - 1
        assert self._high_water > 0
        channel = stream.Signature(shape)
        super().__init__({"i": In(channel), "o": Out(channel), "room": Out(1), "empty": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.fifo = items = self._fifo
        m.d.comb += [
            items.w_data.eq(self.i.payload),
            items.w_en.eq(fires(self.i)),
            self.o.payload.eq(items.r_data),
            self.o.valid.eq(items.r_rdy),
            items.r_en.eq(self.o.ready),
            self.empty.eq(items.level == 0),
        ]
        full = Signal()
        m.d.comb += self.i.ready.eq(~full)
        m.d.sync += full.eq(items.level >= items.depth - 1)
        m.d.sync += self.room.eq(items.level < self._high_water)
        return m
