"""Carries out the host's requests, as tilemac_spec.link describes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import ADDRESS_BYTES, LINK_VERSION, SEQUENCES, Op, Outcome, Verdict
from tilemac_spec.memory import PAGE_BYTES
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..axi import lite_signature
from ..pipeline import Queue, delay, fires
from .framing import TOKEN
from .host_port import ANSWER, HOST_PORT, MOST_UNANSWERED


class Bridge(wiring.Component):
    """Takes checked requests a byte at a time, and answers each with one reply.

    A reply ends only when the memory has answered for every byte, so a doorbell never overtakes the
    data before it. If `pipelined`, a byte takes 5 cycles whatever the memory's latency; otherwise
    each waits for the answer to the last. `source` says which of two links a request is from. The
    board is open only to the one that sent the last OPEN.
    """

    def __init__(self, *, memory_bytes: int, wait_cycles: int, pipelined: bool) -> None:
        self._identity = memory_bytes // PAGE_BYTES << 8 | LINK_VERSION
        self._wait_cycles, self._pipelined = wait_cycles, pipelined
        super().__init__(
            {
                "requests": In(stream.Signature(TOKEN)),
                "source": In(1),
                "replies": Out(stream.Signature(TOKEN)),
                "registers": Out(lite_signature(HOST_ADDRESS_BITS)),
                "memory": Out(HOST_PORT),
                "irq": In(1),
            }
        )
        self._op = Signal(Op, name="op", reset_less=True)
        self._address = Signal(8 * ADDRESS_BYTES, name="address", reset_less=True)
        #: Bytes enter at the top and leave at the bottom.
        self._word = Signal(32, name="word", reset_less=True)
        self._byte = Signal(8, name="byte", reset_less=True)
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
        answered = self._take_answers(m)
        m.d.comb += [
            self.memory.request.payload.address.eq(self._address),
            self.memory.request.payload.data.eq(self._byte),
            self.registers.araddr.eq(self._address),
            self.registers.awaddr.eq(self._address),
            self.registers.wdata.eq(self._word),
            self.registers.wstrb.eq(0b1111),
            self.registers.rready.eq(1),
            self.registers.bready.eq(1),
        ]
        # The bytes that the memory has been asked for, less those whose answers have been used.
        owed = Signal(range((MOST_UNANSWERED if self._pipelined else 1) + 1))
        m.d.sync += owed.eq(owed + fires(self.memory.request) - answered)
        with m.FSM() as fsm:
            self._admit(m)
            self._dispatch(m)
            self._access_registers(m)
            self._access_memory(m, owed)
            self._wait(m)
            self._finish(m)
        # Decoding so many states from binary would be the slowest path on a board.
        fsm.state.attrs["fsm_encoding"] = "one-hot"
        return m

    def _admit(self, m: Module) -> None:
        """Accept or reject a request by its header, and begin the reply."""
        expected = Signal(range(SEQUENCES))
        opened, opener = Signal(), Signal()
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
                m.d.sync += [opened.eq(1), opener.eq(self.source)]
            with m.Elif(~opened | (opener != self.source)):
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
            m.d.sync += self._byte.eq(byte)
            m.next = "send echo"
        with self._sending(m, "send echo", self._byte):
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

    def _access_memory(self, m: Module, owed: Any) -> None:
        request = self.memory.request
        bytes_after = self._byte
        with self._taking(m, "take length") as byte:
            m.d.sync += [bytes_after.eq(byte), request.payload.write.eq(0)]
            m.next = "ask"
        with self._taking(m, "take byte", at_end="drain") as byte:
            m.d.sync += [self._byte.eq(byte), request.payload.write.eq(1)]
            m.next = "ask"
        with m.State("ask"), m.If(~owed[-1]):
            m.d.sync += request.valid.eq(1)
            m.next = "asking"
        with m.State("asking"), m.If(request.ready):
            m.d.sync += request.valid.eq(0)
            m.next = "step"
        with m.State("step"):
            m.d.sync += [self._address.eq(self._address + 1), bytes_after.eq(bytes_after - 1)]
            with m.If(request.payload.write):
                m.next = "take byte"
            with m.Elif(bytes_after == 0):
                m.next = "drain"
            with m.Else():
                m.next = "ask"
        with m.State("drain"), m.If(owed == 0):
            m.next = "outcome"

    def _take_answers(self, m: Module) -> Any:
        """Add the bytes that the memory finds to the reply. True when one answer has been used."""
        arriving = self.memory.answer
        if self._pipelined:
            m.submodules.answers = queue = Queue(ANSWER, depth=MOST_UNANSWERED + 1)
            m.d.comb += [queue.i.valid.eq(arriving.valid), queue.i.payload.eq(arriving.payload)]
            answers = queue.o
        else:
            answers = stream.Signature(ANSWER).create()
            with m.If(arriving.valid):
                m.d.sync += [answers.valid.eq(1), answers.payload.eq(arriving.payload)]
            with m.Elif(answers.ready):
                m.d.sync += answers.valid.eq(0)
        m.d.comb += answers.ready.eq(~self.replies.valid)
        with m.If(fires(answers)):
            m.d.sync += [
                self._missed.eq(self._missed | answers.payload.missed),
                self.replies.valid.eq(~self.memory.request.payload.write),
                self.replies.payload.byte.eq(answers.payload.data),
            ]
        return fires(answers)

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
