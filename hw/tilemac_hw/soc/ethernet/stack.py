"""LiteEth: from a PHY's pins to the payloads of UDP packets, and back."""

from types import SimpleNamespace
from typing import Any

import migen
from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from liteeth import common
from liteeth.core import arp, ip, udp
from liteeth.mac import LiteEthMAC
from liteeth.phy import rmii
from litex.gen import LiteXModule
from litex.soc.interconnect import stream

from tilemac_spec.datagram import MAC_PREFIX, PORT

from ...pipeline import delay
from ..from_migen import translate
from .interface import ARRIVING, LEAVING

#: The byte that ends a preamble, least significant bits first.
_START_OF_FRAME = 0xD5
#: Frames are at least 12 bytes apart.
_GAP_CYCLES = 12 * 4


class _Phy(LiteXModule):
    """LiteEth's RMII at 100 Mb/s, without the clocks and registers that it has in a LiteX SoC."""

    dw = 8
    # LiteEth's own gap between frames is 12 cycles, which here would be only 3 bytes.
    integrated_ifg_inserter = True

    def __init__(self, pads: SimpleNamespace) -> None:
        self.tx = rmii.LiteEthPHYRMIITX(pads, None)
        self.rx = rmii.LiteEthPHYRMIIRX(pads, None)
        self.comb += [self.tx.speed.eq(1), self.rx.speed.eq(1)]
        self.sink, self.source = stream.Endpoint(common.eth_phy_description(8)), self.rx.source
        gap = migen.Signal(max=_GAP_CYCLES + 1)
        ends = self.sink.valid & self.sink.ready & self.sink.last
        self.comb += migen.If(gap == 0, self.sink.connect(self.tx.sink))
        self.sync += migen.If(ends, gap.eq(_GAP_CYCLES)).Elif(gap != 0, gap.eq(gap - 1))


class _ArpResponder(LiteXModule):
    """Answers each request for the board's address, unless the last answer has yet to leave."""

    def __init__(self, mac: Any, mac_address: Any, ip_address: Any) -> None:
        self.rx = rx = arp.LiteEthARPRX(mac_address, ip_address)
        self.tx = tx = arp.LiteEthARPTX(mac_address, ip_address)
        self.asker = asker = stream.Buffer([("ip_address", 32), ("mac_address", 48)])
        port = mac.crossbar.get_port(common.ethernet_type_arp)
        self.comb += [
            port.source.connect(rx.sink),
            rx.source.connect(asker.sink, keep={"ip_address", "mac_address"}),
            asker.sink.valid.eq(rx.source.valid & rx.source.request),
            asker.source.connect(tx.sink),
            tx.sink.reply.eq(1),
            tx.source.connect(port.sink),
        ]


class _Core(LiteXModule):
    """MAC, ARP, IP and UDP. In place of an ARP table, `peer_mac` says where a packet goes."""

    def __init__(self) -> None:
        widths = {"crs_dv": 1, "rx_data": 2, "tx_en": 1, "tx_data": 2}
        self.pads = SimpleNamespace(**{n: migen.Signal(w, name=n) for n, w in widths.items()})
        self.mac_address = mac_address = migen.Signal(48)
        self.ip_address = ip_address = migen.Signal(32)
        table = SimpleNamespace(
            request=stream.Endpoint(common.arp_table_request_layout),
            response=stream.Endpoint(common.arp_table_response_layout),
        )
        self.peer_mac = table.response.mac_address
        self.phy = _Phy(self.pads)
        self.mac = mac = LiteEthMAC(self.phy, 8, tx_cdc_buffered=True, rx_cdc_buffered=True)
        self.arp = _ArpResponder(mac, mac_address, ip_address)
        self.ip_rx = ip.LiteEthIPRX(mac_address, ip_address, with_broadcast=False)
        self.ip_tx = ip.LiteEthIPTX(mac_address, ip_address, table)
        self.udp_rx = udp.LiteEthUDPRX(ip_address)
        self.udp_tx = udp.LiteEthUDPTX(ip_address)
        port = mac.crossbar.get_port(common.ethernet_type_ip)
        self.comb += [
            table.request.ready.eq(1),
            table.response.valid.eq(1),
            port.source.connect(self.ip_rx.sink),
            self.ip_rx.source.connect(self.udp_rx.sink),
            self.udp_tx.source.connect(self.ip_tx.sink),
            self.ip_tx.source.connect(port.sink),
        ]


class UdpStack(wiring.Component):
    """One UDP port at `address`, on the PHY's clock. A byte takes 4 cycles on the wire.

    A payload is passed on as it comes, before the frame's FCS, so it needs a check of its own.
    """

    address: In(32)
    crs_dv: In(1)
    rxd: In(2)
    tx_en: Out(1)
    txd: Out(2)
    arriving: Out(ARRIVING)
    leaving: In(LEAVING)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core = _Core()
        copy = translate(m, core)
        source, sink = core.udp_rx.source, core.udp_tx.sink
        arriving, leaving = self.arriving, self.leaving
        ours = copy(source.dst_port) == PORT
        m.d.comb += [
            copy(core.ip_address).eq(self.address),
            copy(core.mac_address).eq(Cat(self.address, Const(MAC_PREFIX, 16))),
            Cat(copy(core.pads.rx_data), copy(core.pads.crs_dv)).eq(self._from_start_of_frame(m)),
            self.tx_en.eq(copy(core.pads.tx_en)),
            self.txd.eq(copy(core.pads.tx_data)),
        ]
        m.d.comb += [
            arriving.bytes.valid.eq(copy(source.valid) & ours),
            copy(source.ready).eq(arriving.bytes.ready | ~ours),
            arriving.bytes.payload.byte.eq(copy(source.data)),
            arriving.bytes.payload.last.eq(copy(source.last)),
            arriving.peer.mac.eq(copy(core.mac.depacketizer.source.sender_mac)),
            arriving.peer.ip.eq(copy(source.ip_address)),
            arriving.peer.port.eq(copy(source.src_port)),
        ]
        m.d.comb += [
            copy(sink.valid).eq(leaving.bytes.valid),
            leaving.bytes.ready.eq(copy(sink.ready)),
            copy(sink.data).eq(leaving.bytes.payload.byte),
            copy(sink.last).eq(leaving.bytes.payload.last),
            copy(sink.last_be).eq(leaving.bytes.payload.last),
            copy(sink.length).eq(leaving.length),
            copy(sink.src_port).eq(PORT),
            copy(core.peer_mac).eq(leaving.peer.mac),
            copy(sink.ip_address).eq(leaving.peer.ip),
            copy(sink.dst_port).eq(leaving.peer.port),
        ]
        return m

    def _from_start_of_frame(self, m: Module) -> Any:
        """RXD and CRS_DV, with all before the preamble's last byte left out.

        LiteEth counts bytes from the first pair of bits that is not zero, but a PHY need not pass
        on a whole number of bytes of preamble.
        """
        taps = [Cat(self.rxd, self.crs_dv)]
        for number in range(5):
            taps.insert(0, delay(m, taps[0], 1, name=f"tap_{number}"))
        oldest, window = taps[0], taps[1:5]
        in_frame = Signal()
        # CRS_DV toggles while the PHY empties its buffer, and is low twice only after the end.
        with m.If(~oldest[2] & ~window[0][2]):
            m.d.sync += in_frame.eq(0)
        with m.If((Cat(tap[:2] for tap in window) == _START_OF_FRAME) & window[-1][2]):
            m.d.sync += in_frame.eq(1)
        return Mux(in_frame, oldest, 0)
