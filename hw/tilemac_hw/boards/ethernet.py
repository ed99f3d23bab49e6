"""A LAN8720 module on a board's pins."""

import dataclasses
from typing import Any

from amaranth import ClockDomain, Module, ResetSignal
from amaranth.build import Attrs, Clock, Pins, Resource, Subsignal
from amaranth.lib import cdc, io

from ..soc.ethernet.interface import RMII_MHZ


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rmii:
    """The FPGA's pin for each of a LAN8720's, such as "F3", or "gpio_0:12-" on a connector.

    The module gives `ref_clk`. `rxd` and `txd` are two pins with a space between, bit 0 first.
    """

    ref_clk: str
    crs_dv: str
    rxd: str
    tx_en: str
    txd: str
    mdc: str
    mdio: str

    def __post_init__(self) -> None:
        for name, pins in dataclasses.asdict(self).items():
            count = 2 if name in ("rxd", "txd") else 1
            if not isinstance(pins, str) or len(pins.split()) != count:
                wanted = ("a pin", "two pins, with a space between")[count - 1]
                raise ValueError(f"Rmii.{name} must name {wanted}, not {pins!r}")

    def resource(self) -> Resource:
        """The pins as an ECP5's platform takes them."""
        # With no module, the clock must not float. With one, these three are also its mode straps.
        low, high = Attrs(PULLMODE="DOWN"), Attrs(PULLMODE="UP")
        return Resource(
            "lan8720",
            0,
            Subsignal("ref_clk", Pins(self.ref_clk, dir="i"), Clock(RMII_MHZ * 1e6), low),
            Subsignal("crs_dv", Pins(self.crs_dv, dir="i"), high),
            Subsignal("rxd", Pins(self.rxd, dir="i"), high),
            *(
                Subsignal(name, Pins(getattr(self, name), dir="oe"), low)
                for name in ("tx_en", "txd", "mdc", "mdio")
            ),
            Attrs(IO_TYPE="LVCMOS33"),
        )


def attach(m: Module, platform: Any, pins: Rmii, design: Any, stamp: Any) -> None:
    """Join a design's RMII to the pins, and make the domain "rmii".

    Unless the stamp turns Ethernet on, no pin is driven and that domain stays in reset.
    """
    platform.add_resources([pins.resource()])
    ports = platform.request("lan8720", 0, dir="-")
    m.domains.rmii = domain = ClockDomain()
    m.submodules.rmii_reset = cdc.ResetSynchronizer(ResetSignal() | ~stamp.ethernet, domain="rmii")
    m.d.comb += design.address.eq(stamp.address)
    for name, signal in {"ref_clk": domain.clk, "crs_dv": design.crs_dv, "rxd": design.rxd}.items():
        m.submodules[f"rmii_{name}_pin"] = pin = io.Buffer("i", getattr(ports, name))
        m.d.comb += signal.eq(pin.i)
    for name in ("tx_en", "txd", "mdc", "mdio"):
        m.submodules[f"rmii_{name}_pin"] = pin = io.Buffer("o", getattr(ports, name))
        m.d.comb += [pin.o.eq(getattr(design, name)), pin.oe.eq(stamp.ethernet)]
