"""The board's end of the serial link."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import WAIT_BITS
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..axi import lite_signature
from .block_ram import BYTE_PORT
from .bridge import Bridge
from .framing import Inbox, Outbox, Unstuffer
from .uart import Receiver, Transmitter


class SerialPort(wiring.Component):
    """From the UART's pins to registers and memory, at `divisor` clocks a bit."""

    def __init__(self, *, memory_bytes: int, divisor: int) -> None:
        self._receiver, self._transmitter = Receiver(divisor), Transmitter(divisor)
        self._bridge = Bridge(memory_bytes=memory_bytes, wait_cycles=WAIT_BITS * divisor)
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "registers": Out(lite_signature(HOST_ADDRESS_BITS)),
                "memory": Out(BYTE_PORT),
                "irq": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.submodules.unstuffer = unstuffer = Unstuffer()
        m.submodules.inbox = inbox = Inbox()
        m.submodules.bridge = bridge = self._bridge
        m.submodules.outbox = outbox = Outbox()
        m.submodules.transmitter = transmitter = self._transmitter
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx), bridge.irq.eq(self.irq)]
        wiring.connect(m, receiver.o, unstuffer.i)
        wiring.connect(m, unstuffer.o, inbox.i)
        wiring.connect(m, inbox.o, bridge.requests)
        wiring.connect(m, bridge.replies, outbox.i)
        wiring.connect(m, outbox.o, transmitter.i)
        wiring.connect(m, bridge.registers, wiring.flipped(self.registers))
        wiring.connect(m, bridge.memory, wiring.flipped(self.memory))
        return m
