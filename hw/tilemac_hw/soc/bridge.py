"""Carries out the host's requests, as tilemac_spec.link describes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import ADDRESS_BYTES, LINK_VERSION, SEQUENCES, Op, Outcome, Verdict
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..axi import lite_signature
from ..pipeline import delay, fires
from .block_ram import BYTE_PORT
from .framing import TOKEN


class Bridge(wiring.Component):
    """Takes checked requests a byte at a time, and answers each with one reply.

    Nothing here is in a hurry, since a byte takes 40 cycles or more on the wire. A write is over
    sooner than it arrives and its reply is shorter, so only reads and WAIT make requests queue.
    """

    def __init__(self, *, memory_bytes: int, wait_cycles: int) -> None:
        self._identity = memory_bytes << 8 | LINK_VERSION
        self._wait_cycles = wait_cycles
        super().__init__(
            {
                "requests": In(stream.Signature(TOKEN)),
                "replies": Out(stream.Signature(TOKEN)),
                "registers": Out(lite_signature(HOST_ADDRESS_BITS)),
                "memory": Out(BYTE_PORT),
                "irq": In(1),
            }
        )
        self._op = Signal(Op, name="op", reset_less=True)
        self._address = Signal(8 * ADDRESS_BYTES, name="address", reset_less=True)
        #: Bytes enter at the top and leave at the bottom.
        self._word = Signal(32, name="word", reset_less=True)
        #: The bytes of an address or a word that have passed.
        self._count = Signal(2, name="count", reset_less=True)
        self._missed = Signal(name="missed", reset_less=True)

    @contextmanager
    def _taking(self, m: Module, state: str, *, at_end: str = "outcome") -> Iterator[Any]:
        """A state whose body gets the request's next byte. The mark at its end is left waiting."""
        with m.State(state), m.If(self.requests.valid):
            with m.If(self.requests.payload.end):
                m.next = at_end
            with m.Else():
                m.d.comb += self.requests.ready.eq(1)
                yield self.requests.payload.byte

    @contextmanager
    def _sending(self, m: Module, state: str, byte: Any, *, end: bool = False) -> Iterator[None]:
        """A state that adds a byte to the reply, and whose body then says what comes next."""
        with m.State(state), m.If(~self.replies.valid):
            m.d.sync += self.replies.valid.eq(1)
            m.d.sync += [self.replies.payload.byte.eq(byte), self.replies.payload.end.eq(end)]
            yield

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        with m.If(fires(self.replies)):
            m.d.sync += self.replies.valid.eq(0)
        m.d.sync += [self.memory.read.eq(0), self.memory.write.eq(0)]
        m.d.comb += [
            self.memory.address.eq(self._address),
            self.registers.araddr.eq(self._address),
            self.registers.awaddr.eq(self._address),
            self.registers.wdata.eq(self._word),
            self.registers.wstrb.eq(0b1111),
            self.registers.rready.eq(1),
            self.registers.bready.eq(1),
        ]
        with m.FSM() as fsm:
            self._admit(m)
            self._dispatch(m)
            self._access_registers(m)
            self._access_memory(m)
            self._wait(m)
            self._finish(m)
        # Decoding so many states from binary would be the slowest path on a board.
        fsm.state.attrs["fsm_encoding"] = "one-hot"
        return m

    def _admit(self, m: Module) -> None:
        """Accept or reject a request by its header, and begin the reply."""
        expected = Signal(range(SEQUENCES))
        opened = Signal()
        in_sequence = Signal(reset_less=True)
        verdict = Signal(Verdict, reset_less=True)
        greeting = (self._op == Op.HELLO) | (self._op == Op.OPEN)

        with self._taking(m, "sequence", at_end="damaged") as byte:
            m.d.sync += in_sequence.eq(byte == expected)
            m.next = "op"
        with self._taking(m, "op", at_end="damaged") as byte:
            m.d.sync += self._op.eq(byte)
            m.next = "judge"
            with m.If(byte > max(Op)):
                m.next = "damaged"
        with m.State("damaged"):
            m.d.sync += verdict.eq(Verdict.DAMAGED)
            m.next = "verdict"
        with m.State("judge"):
            m.d.sync += verdict.eq(Verdict.ACCEPTED)
            with m.If(self._op == Op.OPEN):
                m.d.sync += opened.eq(1)
            with m.Elif(~opened):
                m.d.sync += verdict.eq(Verdict.NOT_OPEN)
            with m.Elif(~greeting & ~in_sequence):
                m.d.sync += verdict.eq(Verdict.OUT_OF_SEQUENCE)
            m.next = "verdict"
        with self._sending(m, "verdict", verdict):
            m.d.sync += [self._missed.eq(0), self._count.eq(0), self._word.eq(self._identity)]
            m.next = "expected"
        with self._sending(m, "expected", expected):
            m.next = "outcome"
            with m.If(greeting & (verdict != Verdict.DAMAGED)):
                m.next = "send word"
            with m.Elif(verdict == Verdict.ACCEPTED):
                m.d.sync += expected.eq(expected + 1)
                m.next = "address"
                with m.If(self._op == Op.WAIT):
                    m.next = "wait"

    def _dispatch(self, m: Module) -> None:
        address, count = self._address, self._count
        with self._taking(m, "address") as byte:
            m.d.sync += [address.eq(Cat(address[8:], byte)), count.eq(count + 1)]
            with m.If(count == ADDRESS_BYTES - 1):
                m.next = "dispatch"
        with m.State("dispatch"):
            m.d.sync += count.eq(0)
            with m.Switch(self._op):
                with m.Case(Op.READ_REGISTERS):
                    m.d.sync += self.registers.arvalid.eq(1)
                    m.next = "read register"
                with m.Case(Op.WRITE_REGISTERS):
                    m.next = "take word"
                with m.Case(Op.READ_MEMORY):
                    m.next = "take length"
                with m.Default():
                    m.next = "take byte"

    def _access_registers(self, m: Module) -> None:
        bus, word, count = self.registers, self._word, self._count
        with m.State("read register"):
            with m.If(bus.arready):
                m.d.sync += bus.arvalid.eq(0)
            m.d.sync += word.eq(bus.rdata)
            with m.If(bus.rvalid):
                m.d.sync += self._missed.eq(self._missed | bus.rresp[1])
                m.next = "send word"
        with self._sending(m, "send word", word[:8]):
            m.d.sync += [word.eq(word[8:]), count.eq(count + 1)]
            with m.If(count == 3):
                m.next = "echo"
                with m.If(self._op == Op.READ_REGISTERS):
                    m.next = "address"
        with self._taking(m, "echo") as byte:
            m.d.sync += self.memory.write_data.eq(byte)
            m.next = "send echo"
        with self._sending(m, "send echo", self.memory.write_data):
            m.next = "echo"

        with self._taking(m, "take word") as byte:
            m.d.sync += [word.eq(Cat(word[8:], byte)), count.eq(count + 1)]
            with m.If(count == 3):
                m.d.sync += [bus.awvalid.eq(1), bus.wvalid.eq(1)]
                m.next = "write register"
        with m.State("write register"):
            with m.If(bus.awready):
                m.d.sync += bus.awvalid.eq(0)
            with m.If(bus.wready):
                m.d.sync += bus.wvalid.eq(0)
            with m.If(bus.bvalid):
                m.d.sync += self._missed.eq(self._missed | bus.bresp[1])
                m.next = "next word"
        with m.State("next word"):
            m.d.sync += self._address.eq(self._address + 4)
            m.next = "take word"

    def _access_memory(self, m: Module) -> None:
        port = self.memory
        bytes_after = Signal(8, reset_less=True)
        found = Signal(8, reset_less=True)
        with self._taking(m, "take length") as byte:
            m.d.sync += [bytes_after.eq(byte), port.read.eq(1)]
            m.next = "access"
        with self._taking(m, "take byte") as byte:
            m.d.sync += [port.write_data.eq(byte), port.write.eq(1)]
            m.next = "access"
        with m.State("access"), m.If(port.done):
            m.d.sync += [self._missed.eq(self._missed | port.missed), found.eq(port.read_data)]
            m.d.sync += self._address.eq(self._address + 1)
            m.next = "take byte"
            with m.If(self._op == Op.READ_MEMORY):
                m.next = "send byte"
        with self._sending(m, "send byte", found):
            m.next = "outcome"
            with m.If(bytes_after != 0):
                m.d.sync += [bytes_after.eq(bytes_after - 1), port.read.eq(1)]
                m.next = "access"

    def _wait(self, m: Module) -> None:
        waited = Signal(range(self._wait_cycles + 1), name="waited", reset_less=True)
        over = delay(m, self.irq | (waited == self._wait_cycles), 1, name="wait_over")
        with m.State("wait"):
            m.d.sync += waited.eq(0)
            m.next = "waiting"
        with m.State("waiting"):
            m.d.sync += waited.eq(waited + 1)
            with m.If(over):
                m.next = "outcome"

    def _finish(self, m: Module) -> None:
        """End the reply, and drop whatever is left of the request."""
        with self._sending(m, "outcome", Mux(self._missed, Outcome.BAD_ADDRESS, Outcome.DONE)):
            m.next = "end"
        with self._sending(m, "end", 0, end=True):
            m.next = "discard"
        with m.State("discard"):
            m.d.comb += self.requests.ready.eq(1)
            with m.If(self.requests.valid & self.requests.payload.end):
                m.next = "sequence"
