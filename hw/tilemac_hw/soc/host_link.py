"""The board's end of its links to a host."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import BUFFER_BYTES, WAIT_BITS, WINDOW_BYTES
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..axi import lite_signature
from ..pipeline import fires, holder, link
from .bridge import Bridge
from .ethernet.interface import RMII
from .framing import TOKEN
from .host_port import HOST_PORT
from .serial_port import SerialPort


class HostLink(wiring.Component):
    """From the UART's pins to registers and memory, at `divisor` clocks a bit.

    A memory that stalls can take longer over a write than the line did. The board then has room
    for all that a host may send without an answer. With `ethernet` it has a PHY's pins as well,
    and a domain "rmii" for that PHY's clock.
    """

    def __init__(
        self,
        *,
        memory_bytes: int,
        divisor: int,
        memory_stalls: bool = False,
        ethernet: bool = False,
    ) -> None:
        buffer_bytes = WINDOW_BYTES if memory_stalls else BUFFER_BYTES
        self._serial = SerialPort(divisor=divisor, buffer_bytes=buffer_bytes)
        self._bridge = Bridge(
            memory_bytes=memory_bytes,
            wait_cycles=WAIT_BITS * divisor,
            pipelined=memory_stalls or ethernet,
        )
        self._ethernet = ethernet
        ports = {
            "rx": In(1, init=1),
            "tx": Out(1, init=1),
            "registers": Out(lite_signature(HOST_ADDRESS_BITS)),
            "memory": Out(HOST_PORT),
            "irq": In(1),
        }
        super().__init__(ports | ({"ethernet": Out(RMII)} if ethernet else {}))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.serial = serial = self._serial
        m.submodules.bridge = bridge = self._bridge
        m.d.comb += [serial.rx.eq(self.rx), self.tx.eq(serial.tx), bridge.irq.eq(self.irq)]
        wiring.connect(m, bridge.registers, wiring.flipped(self.registers))
        wiring.connect(m, bridge.memory, wiring.flipped(self.memory))
        if not self._ethernet:
            wiring.connect(m, serial.requests, bridge.requests)
            wiring.connect(m, bridge.replies, serial.replies)
            return m

        from .ethernet.port import EthernetPort  # LiteX takes a second to import.

        m.submodules.ethernet = ethernet = EthernetPort()
        wiring.connect(m, ethernet.pins, wiring.flipped(self.ethernet))
        m.d.sync += ethernet.hurry.eq(serial.requests.valid)
        _take_turns(m, bridge, [serial, ethernet])
        return m


def _take_turns(m: Module, bridge: Bridge, ports: list[Any]) -> None:
    """Give the bridge to one of two ports for a request and its reply. The first comes first."""
    asking, answering = Signal(), Signal()
    chosen = stream.Signature(TOKEN).create()
    wiring.connect(m, holder(m, chosen, name="request"), bridge.requests)
    for number, port in enumerate(ports):
        m.d.comb += port.replies.payload.eq(bridge.replies.payload)
        with m.If(bridge.source == number):
            m.d.comb += [
                chosen.payload.eq(port.requests.payload),
                chosen.valid.eq(port.requests.valid & asking),
                port.requests.ready.eq(chosen.ready & asking),
                *link(bridge.replies, port.replies),
            ]
    with m.If(fires(chosen) & chosen.payload.end):
        m.d.sync += asking.eq(0)
    with m.If(fires(bridge.replies) & bridge.replies.payload.end):
        m.d.sync += answering.eq(0)
    with m.If(~asking & ~answering & (ports[0].requests.valid | ports[1].requests.valid)):
        m.d.sync += [asking.eq(1), answering.eq(1), bridge.source.eq(~ports[0].requests.valid)]
