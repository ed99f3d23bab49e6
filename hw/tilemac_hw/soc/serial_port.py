"""The board's end of the serial link."""

from typing import Any

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .framing import TOKEN, Inbox, Outbox, Unstuffer
from .uart import Receiver, Transmitter


class SerialPort(wiring.Component):
    """From the UART's pins to checked requests, and back, at `divisor` clocks a bit."""

    rx: In(1, init=1)
    tx: Out(1, init=1)
    requests: Out(stream.Signature(TOKEN))
    replies: In(stream.Signature(TOKEN))

    def __init__(self, *, divisor: int, buffer_bytes: int) -> None:
        self._receiver, self._transmitter = Receiver(divisor), Transmitter(divisor)
        self._buffer_bytes = buffer_bytes
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.submodules.unstuffer = unstuffer = Unstuffer()
        m.submodules.inbox = inbox = Inbox(self._buffer_bytes)
        m.submodules.outbox = outbox = Outbox()
        m.submodules.transmitter = transmitter = self._transmitter
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        wiring.connect(m, receiver.o, unstuffer.i)
        wiring.connect(m, unstuffer.o, inbox.i)
        wiring.connect(m, inbox.o, wiring.flipped(self.requests))
        wiring.connect(m, wiring.flipped(self.replies), outbox.i)
        wiring.connect(m, outbox.o, transmitter.i)
        return m
