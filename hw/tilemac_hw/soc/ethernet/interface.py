"""What joins the parts of the Ethernet port to each other, and to a board's pins."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

#: The PHY's reference clock, which is that of the domain "rmii".
RMII_MHZ = 50

#: A PHY's pins besides its clock, and the board's IPv4 address, as the gateware sees them.
RMII = wiring.Signature(
    {
        "address": In(32),
        "crs_dv": In(1),
        "rxd": In(2),
        "tx_en": Out(1),
        "txd": Out(2),
        "mdc": Out(1),
        "mdio": Out(1, init=1),
    }
)

#: The other end of a datagram. A reply goes back to the MAC address that the request came from, so
#: the board asks no ARP questions, and needs no netmask or gateway.
PEER = data.StructLayout({"mac": 48, "ip": 32, "port": 16})
#: A byte of a datagram's payload.
_BYTES = stream.Signature(data.StructLayout({"byte": 8, "last": 1}))
#: `peer` holds while a byte is valid.
ARRIVING = wiring.Signature({"bytes": Out(_BYTES), "peer": Out(PEER)})
#: `peer` and `length` hold from the first byte to the last, and the bytes keep up with the wire.
LEAVING = wiring.Signature({"bytes": Out(_BYTES), "peer": Out(PEER), "length": Out(11)})
