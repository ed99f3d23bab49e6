"""The board's end of its links to a host."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import BUFFER_BYTES, WAIT_BITS, WINDOW_BYTES
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..axi import lite_signature
from .bridge import Bridge
from .host_port import HOST_PORT
from .serial_port import SerialPort


class HostLink(wiring.Component):
    """From the UART's pins to registers and memory, at `divisor` clocks a bit.

    A memory that stalls can take longer over a write than the line did. The board then has room
    for all that a host may send without an answer.
    """

    def __init__(self, *, memory_bytes: int, divisor: int, memory_stalls: bool = False) -> None:
        buffer_bytes = WINDOW_BYTES if memory_stalls else BUFFER_BYTES
        self._serial = SerialPort(divisor=divisor, buffer_bytes=buffer_bytes)
        self._bridge = Bridge(
            memory_bytes=memory_bytes, wait_cycles=WAIT_BITS * divisor, pipelined=memory_stalls
        )
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "registers": Out(lite_signature(HOST_ADDRESS_BITS)),
                "memory": Out(HOST_PORT),
                "irq": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.serial = serial = self._serial
        m.submodules.bridge = bridge = self._bridge
        m.d.comb += [serial.rx.eq(self.rx), self.tx.eq(serial.tx), bridge.irq.eq(self.irq)]
        wiring.connect(m, serial.requests, bridge.requests)
        wiring.connect(m, bridge.replies, serial.replies)
        wiring.connect(m, bridge.registers, wiring.flipped(self.registers))
        wiring.connect(m, bridge.memory, wiring.flipped(self.memory))
        return m
