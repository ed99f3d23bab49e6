"""From datagrams to the bytes of a line and back, as tilemac_spec.datagram describes them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.datagram import HEADER_BYTES, REPLY_BYTES, Kind
from tilemac_spec.link import CRC_BYTES, CRC_RESIDUE

from ...pipeline import delay, fires
from ..framing import Crc, Outbox
from .interface import ARRIVING, LEAVING, PEER

_HEADER = data.StructLayout({"kind": 8, "session": 32, "number": 32})
#: Replies wait this many cycles for more to follow, which is longer than a memory's latency.
_QUIET_CYCLES = 128

#: What the gate knows, and the sender needs. A `notice` is a CLAIMED or a REFUSED that is due.
_STATE = wiring.Signature(
    {
        "session": Out(32),
        "host": Out(PEER),
        "receiving": Out(1),
        "notice": Out(stream.Signature(data.StructLayout({"refused": 1, "peer": PEER}))),
    }
)


class Gate(wiring.Component):
    """Passes on the bytes of each datagram that is of the board's session, and newer than the last.

    It never waits for the sender: a notice that is due while another waits is left out.
    """

    i: In(ARRIVING)
    o: Out(stream.Signature(8))
    state: Out(_STATE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = Crc(bits=2)
        arriving, (byte, last) = self.i.bytes, (self.i.bytes.payload[n] for n in ("byte", "last"))
        header = Signal(_HEADER, reset_less=True)
        count = Signal(range(HEADER_BYTES), reset_less=True)
        passing = Signal(reset_less=True)
        m.d.comb += [crc.i.payload.eq(byte), self.o.payload.eq(byte)]
        with m.If(self.state.notice.ready):
            m.d.sync += self.state.notice.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += crc.restart.eq(1)
                m.d.sync += [count.eq(0), passing.eq(0)]
                with m.If(arriving.valid & crc.i.ready):
                    m.next = "header"
            with m.State("header"), m.If(arriving.valid & crc.i.ready):
                m.d.comb += crc.i.valid.eq(1)
                m.d.sync += count.eq(count + 1)
                with m.If(count < HEADER_BYTES - CRC_BYTES):
                    m.d.sync += header.eq(Cat(header.as_value()[8:], byte))
                # The header's last byte is left waiting, so that `peer` holds while it is judged.
                with m.If(count == HEADER_BYTES - 1):
                    m.next = "check"
                with m.Else():
                    m.d.comb += arriving.ready.eq(1)
                    with m.If(last):
                        m.next = "idle"
            with m.State("check"), m.If(crc.i.ready):
                m.next = "skip"
                with m.If(crc.value == CRC_RESIDUE):
                    m.next = "judge"
            with m.State("judge"):
                m.next = "skip"
            with m.State("skip"):
                m.d.comb += arriving.ready.eq(1)
                m.next = "body"
                with m.If(last):
                    m.next = "idle"
            with m.State("body"):
                m.d.comb += self.o.valid.eq(arriving.valid & passing)
                m.d.comb += arriving.ready.eq(self.o.ready | ~passing)
                with m.If(fires(arriving) & last):
                    m.next = "idle"
        m.d.comb += self.state.receiving.eq(passing)
        self._judge(m, header, fsm.ongoing("judge"), passing)
        return m

    def _judge(self, m: Module, header: Any, now: Any, passing: Any) -> None:
        state, notice = self.state, self.state.notice
        taken = Signal(32)
        claim = delay(m, header.kind == Kind.CLAIM, 1, name="claim")
        requests = delay(m, header.kind == Kind.REQUESTS, 1, name="requests")
        ours = delay(m, header.session == state.session, 1, name="ours")
        newer = delay(m, (taken - header.number)[31], 1, name="newer")
        with m.If(now & claim & ours):
            m.d.sync += [state.session.eq(header.number), taken.eq(0)]
        with m.If(now & requests & ours & newer):
            m.d.sync += [taken.eq(header.number), state.host.eq(self.i.peer), passing.eq(1)]
        with m.If(now & (claim | requests & ~ours) & ~notice.valid):
            m.d.sync += [notice.valid.eq(1), notice.payload.refused.eq(requests)]
            m.d.sync += notice.payload.peer.eq(self.i.peer)


class Sender(wiring.Component):
    """Gathers the bytes of replies into datagrams, and sends the gate's notices between them.

    A datagram leaves when it is full, or when replies pause and no requests are arriving. So a run
    of writes gets one answer for each of its datagrams.
    """

    i: In(stream.Signature(8))
    state: In(_STATE)
    o: Out(LEAVING)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.held = held = fifo.SyncFIFOBuffered(width=8, depth=2 * REPLY_BYTES + 1)
        m.submodules.outbox = outbox = Outbox(crc_bits=2)
        state, notice, leaving = self.state, self.state.notice, self.o.bytes
        gathered = Signal(range(REPLY_BYTES + 1))
        quiet = Signal(range(_QUIET_CYCLES + 1))
        full, paused = gathered == REPLY_BYTES, quiet == _QUIET_CYCLES
        due = delay(m, full | gathered.any() & paused & ~state.receiving, 1, name="due", reset=True)
        m.d.comb += [
            self.i.ready.eq(held.w_rdy & ~full & ~due),
            held.w_en.eq(fires(self.i)),
            held.w_data.eq(self.i.payload),
        ]
        m.d.sync += gathered.eq(gathered + fires(self.i))
        m.d.sync += quiet.eq(Mux(self.i.valid, 0, quiet + ~paused))

        # Numbers go on across a claim, so that one in the middle of a header spoils only that one.
        header, number, replying = Signal(_HEADER), Signal(32), Signal(reset_less=True)
        notice_kind = Mux(notice.payload.refused, Kind.REFUSED, Kind.CLAIMED)
        fed = Signal(range(HEADER_BYTES), reset_less=True)
        sent = Signal.like(self.o.length, reset_less=True)
        fields = HEADER_BYTES - CRC_BYTES
        m.d.comb += [
            header.kind.eq(Mux(replying, Kind.REPLIES, notice_kind)),
            header.session.eq(state.session),
            header.number.eq(number),
            outbox.i.payload.byte.eq(header.as_value().word_select(fed, 8)),
            outbox.i.payload.end.eq(fed == fields),
            self.o.peer.eq(Mux(replying, state.host, notice.payload.peer)),
            leaving.payload.last.eq(sent + 1 == self.o.length),
        ]
        m.d.sync += [fed.eq(fed + fires(outbox.i)), sent.eq(sent + fires(leaving))]

        with m.FSM():
            with m.State("idle"):
                m.d.sync += [fed.eq(0), sent.eq(0), replying.eq(due)]
                m.d.sync += self.o.length.eq(HEADER_BYTES + Mux(due, gathered, 0))
                with m.If(due):
                    m.d.sync += gathered.eq(0)
                with m.If(due | notice.valid):
                    m.next = "header"
            with m.State("header"):
                m.d.comb += outbox.i.valid.eq(fed <= fields)
                m.d.comb += [leaving.valid.eq(outbox.o.valid), outbox.o.ready.eq(leaving.ready)]
                m.d.comb += leaving.payload.byte.eq(outbox.o.payload)
                with m.If(fires(leaving) & (sent == HEADER_BYTES - 1)):
                    m.d.comb += notice.ready.eq(~replying)
                    m.d.sync += number.eq(number + 1)
                    m.next = "body"
                    with m.If(~replying):
                        m.next = "idle"
            with m.State("body"):
                m.d.comb += [leaving.valid.eq(held.r_rdy), held.r_en.eq(leaving.ready)]
                m.d.comb += leaving.payload.byte.eq(held.r_data)
                with m.If(fires(leaving) & leaving.payload.last):
                    m.next = "idle"
        return m
