"""From the bytes on the wire to checked requests, and from replies to bytes with a CRC."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.link import BUFFER_BYTES, CRC_BYTES, CRC_POLYNOMIAL, CRC_RESIDUE, CRC_START

from ..engine.scratchpad import UNORDERED
from ..pipeline import delay, fires

#: One byte of a frame or, with `end` set, the mark that follows its last byte.
TOKEN = data.StructLayout({"byte": 8, "end": 1})


class Crc(wiring.Component):
    """A CRC-32 that takes `bits` bits a cycle: one outruns any UART. `restart` begins anew."""

    def __init__(self, bits: int = 1) -> None:
        self._bits = bits
        super().__init__({"i": In(stream.Signature(8)), "restart": In(1), "value": Out(32)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        value = Signal(32, init=CRC_START)
        byte = Signal(8, reset_less=True)
        steps_left = Signal(8 // self._bits)  # a 1 for each
        m.d.comb += [self.i.ready.eq(~steps_left[0]), self.value.eq(value)]
        m.d.sync += [byte.eq(byte[self._bits :]), steps_left.eq(steps_left[1:])]
        with m.If(fires(self.i)):
            m.d.sync += [byte.eq(self.i.payload), steps_left.eq(-1)]
        stepped = value
        for bit in byte[: self._bits]:
            stepped = stepped[1:] ^ Mux(stepped[0] ^ bit, CRC_POLYNOMIAL, 0)
        with m.If(steps_left[0]):
            m.d.sync += value.eq(stepped)
        with m.If(self.restart):
            m.d.sync += value.eq(CRC_START)
        return m


class Unstuffer(wiring.Component):
    """Undoes the byte stuffing, and turns the zero after a frame into a mark. Latency: 1 cycle."""

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(8, always_ready=True)),
                "o": Out(stream.Signature(TOKEN, always_ready=True)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        byte, token = self.i.payload, self.o.payload
        in_frame = Signal()
        run_left = Signal(8)
        zero_follows = Signal()
        m.d.sync += [self.o.valid.eq(0), token.byte.eq(0), token.end.eq(0)]
        with m.If(self.i.valid):
            m.d.sync += in_frame.eq(byte != 0)
            with m.If(byte == 0):
                m.d.sync += [self.o.valid.eq(in_frame), token.end.eq(1)]
                m.d.sync += [run_left.eq(0), zero_follows.eq(0)]
            with m.Elif(run_left == 0):
                m.d.sync += self.o.valid.eq(zero_follows)
                m.d.sync += [run_left.eq(byte - 1), zero_follows.eq(byte != 0xFF)]
            with m.Else():
                m.d.sync += [self.o.valid.eq(1), token.byte.eq(byte), run_left.eq(run_left - 1)]
        return m


class Inbox(wiring.Component):
    """Holds each frame until its CRC is known, and passes on only the right ones, less the CRC.

    A damaged frame comes out as a mark with no bytes, and so does one that did not fit, if the
    mark does. Tokens leave every 3 cycles. They may arrive every 12, or with four `crc_bits` a
    cycle, every 4.
    """

    def __init__(self, size: int = BUFFER_BYTES, *, crc_bits: int = 1) -> None:
        self._size, self._crc_bits = size, crc_bits
        super().__init__(
            {"i": In(stream.Signature(TOKEN, always_ready=True)), "o": Out(stream.Signature(TOKEN))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = Crc(self._crc_bits)
        # Whole frames lie from `head` to `sealed`, and the one arriving from there to `tail`.
        head, sealed, tail = (
            Signal(range(self._size), name=name) for name in ("head", "sealed", "tail")
        )
        full, overflowed, right, storing, sealing = (
            Signal(name=name) for name in ("full", "overflowed", "right", "storing", "sealing")
        )
        token = Signal(TOKEN, reset_less=True)

        m.d.comb += crc.i.payload.eq(token.byte)
        m.d.sync += [
            full.eq((tail + 1)[: len(tail)] == head),
            right.eq((crc.value == CRC_RESIDUE) & ~overflowed),
            storing.eq(0),
            sealing.eq(storing & token.end),
        ]
        with m.If(self.i.valid):
            m.d.sync += token.eq(self.i.payload)
        arrived = delay(m, self.i.valid, 1, name="arrived", reset=True)
        with m.If(arrived & token.end):
            m.d.comb += crc.restart.eq(1)
            m.d.sync += [tail.eq(Mux(right, tail - CRC_BYTES, sealed)), overflowed.eq(0)]
        with m.Elif(arrived):
            m.d.comb += crc.i.valid.eq(1)
        # By now `full` speaks of the place that a mark has gone back to.
        with m.If(delay(m, arrived, 2, name="settled", reset=True)):
            m.d.sync += storing.eq(~full)
            with m.If(full & ~token.end):
                m.d.sync += overflowed.eq(1)
        with m.If(storing):
            m.d.sync += tail.eq(tail + 1)
        with m.If(sealing):
            m.d.sync += sealed.eq(tail)

        fetching = Signal()
        m.d.comb += self.o.payload.eq(self._ring(m, head, tail, token, storing))
        m.d.sync += fetching.eq(~fetching & ~self.o.valid & (head != sealed))
        with m.If(fetching):
            m.d.sync += self.o.valid.eq(1)
        with m.If(fires(self.o)):
            m.d.sync += [self.o.valid.eq(0), head.eq(head + 1)]
        return m

    def _ring(self, m: Module, head: Any, tail: Any, token: Any, storing: Any) -> Any:
        """The token at `head`, two cycles late. Each bank is a block RAM, with a register after."""
        row_bits, found = exact_log2(BUFFER_BYTES), []
        for number in range(self._size // BUFFER_BYTES):
            bank = memory.Memory(shape=TOKEN.size, depth=BUFFER_BYTES, init=[], attrs=UNORDERED)
            m.submodules[f"bank_{number}"] = bank
            write_port, read_port = bank.write_port(), bank.read_port()
            m.d.comb += [
                write_port.addr.eq(tail),
                write_port.data.eq(token),
                write_port.en.eq(storing & (tail[row_bits:] == number)),
                read_port.addr.eq(head),
            ]
            found.append(delay(m, read_port.data, 1, name=f"found_{number}"))
        return Cat(found).word_select(head[row_bits:], TOKEN.size)


class Outbox(wiring.Component):
    """Passes a reply's bytes on, and puts their CRC in the place of the mark that ends it."""

    def __init__(self, *, crc_bits: int = 1) -> None:
        self._crc_bits = crc_bits
        super().__init__({"i": In(stream.Signature(TOKEN)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = Crc(self._crc_bits)
        byte = Signal(8, reset_less=True)
        sent = Signal(range(CRC_BYTES))
        free = ~self.o.valid & crc.i.ready
        m.d.comb += [self.o.payload.eq(byte), crc.i.payload.eq(byte)]
        m.d.sync += crc.i.valid.eq(0)
        with m.If(fires(self.o)):
            m.d.sync += self.o.valid.eq(0)

        with m.FSM():
            with m.State("take"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += byte.eq(self.i.payload.byte)
                with m.If(self.i.valid & self.i.payload.end):
                    m.next = "append"
                with m.Elif(self.i.valid):
                    m.d.sync += [self.o.valid.eq(1), crc.i.valid.eq(1)]
                    m.next = "send"
            with m.State("send"), m.If(free):
                m.next = "take"
            with m.State("append"), m.If(free):
                m.d.sync += byte.eq(~crc.value.word_select(sent, 8))
                m.d.sync += [self.o.valid.eq(1), sent.eq(sent + 1)]
                with m.If(sent == CRC_BYTES - 1):
                    m.next = "restart"
            with m.State("restart"):
                m.d.comb += crc.restart.eq(1)
                m.next = "send"
        return m
