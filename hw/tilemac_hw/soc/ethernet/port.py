"""The Ethernet port, whole.

domain "rmii"                              |  domain "sync"
pins -> UdpStack -> Gate   -> Crossing -> Unstuffer -> Inbox -> requests
pins <- UdpStack <- Sender <- Crossing <-------------- Outbox <- replies
"""

from typing import Any

from amaranth import DomainRenamer, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import WINDOW_BYTES

from ...pipeline import fires
from ..framing import TOKEN, Inbox, Outbox, Unstuffer
from .crossing import Crossing
from .interface import RMII
from .phy_setup import PhySetup
from .session import Gate, Sender
from .stack import UdpStack

#: The inbox takes a byte in this many cycles, as the wire does on the PHY's clock.
_CYCLES_A_BYTE = 4


class EthernetPort(wiring.Component):
    """From a PHY's pins to checked requests, and back. `sync` is at least as fast as "rmii".

    The PHY gives that clock, so there may be none. With `hurry`, bytes of a reply that cannot leave
    at once are lost, and do not hold the bridge up.
    """

    pins: Out(RMII)
    requests: Out(stream.Signature(TOKEN))
    replies: In(stream.Signature(TOKEN))
    hurry: In(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        on_rmii = DomainRenamer("rmii")
        m.submodules.setup = setup = on_rmii(PhySetup())
        m.submodules.stack = stack = on_rmii(UdpStack())
        m.submodules.gate = gate = on_rmii(Gate())
        m.submodules.sender = sender = on_rmii(Sender())
        m.submodules.inward = inward = Crossing(i_domain="rmii", o_domain="sync")
        m.submodules.outward = outward = Crossing(i_domain="sync", o_domain="rmii")
        m.submodules.unstuffer = unstuffer = Unstuffer()
        m.submodules.inbox = inbox = Inbox(WINDOW_BYTES, crc_bits=4)
        m.submodules.outbox = outbox = Outbox(crc_bits=4)

        pins = self.pins
        m.d.comb += [stack.address.eq(pins.address), stack.crs_dv.eq(pins.crs_dv)]
        m.d.comb += [stack.rxd.eq(pins.rxd), pins.tx_en.eq(stack.tx_en), pins.txd.eq(stack.txd)]
        m.d.comb += [pins.mdc.eq(setup.mdc), pins.mdio.eq(setup.mdio)]
        wiring.connect(m, stack.arriving, gate.i)
        wiring.connect(m, gate.o, inward.i)
        wiring.connect(m, gate.state, sender.state)
        wiring.connect(m, outward.o, sender.i)
        wiring.connect(m, sender.o, stack.leaving)

        resting = Signal(_CYCLES_A_BYTE - 1)
        m.d.comb += inward.o.ready.eq(~resting[0])
        m.d.sync += resting.eq(resting[1:])
        m.d.sync += [
            unstuffer.i.valid.eq(fires(inward.o)),
            unstuffer.i.payload.eq(inward.o.payload),
        ]
        with m.If(fires(inward.o)):
            m.d.sync += resting.eq(-1)
        wiring.connect(m, unstuffer.o, inbox.i)
        wiring.connect(m, inbox.o, wiring.flipped(self.requests))

        wiring.connect(m, wiring.flipped(self.replies), outbox.i)
        m.d.comb += [outward.i.valid.eq(outbox.o.valid), outward.i.payload.eq(outbox.o.payload)]
        m.d.comb += outbox.o.ready.eq(outward.i.ready | self.hurry)
        return m
