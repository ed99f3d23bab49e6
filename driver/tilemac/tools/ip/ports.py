"""The block's ports, grouped into interfaces, and the attributes that tell Vivado of those."""

import re
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.memory import BURST_BEATS

_PORT = re.compile(r"^  wire (?:width (\d+) )?(input|output) \d+ +\\(\S+)$", re.M)
#: The interfaces of one wire: their kind and their signal, as Vivado names them.
WIRES = {"clk": ("clock", "CLK"), "rst": ("reset", "RST"), "irq": ("interrupt", "INTERRUPT")}


class Port(NamedTuple):
    """A port of the top module."""

    name: str
    direction: str
    bits: int

    @property
    def interface(self) -> str:
        """`s_axi`, `m_axi`, or the port's own name."""
        return self.name.rpartition("_")[0] or self.name

    @property
    def signal(self) -> str:
        """Its name within its interface, such as ARADDR."""
        return WIRES[self.name][1] if self.name in WIRES else self.name.rpartition("_")[2].upper()


def _port(found: re.Match[str]) -> Port:
    return Port(found[3], found[2], int(found[1] or 1))


def ports_of(netlist: str) -> list[Port]:
    """Those of the top module, which comes first in the RTLIL."""
    return sorted(map(_port, _PORT.finditer(netlist.partition("\nend\n")[0])))


def with_attributes(netlist: str, config: Config) -> str:
    """The RTLIL, with X_INTERFACE attributes on its top module's ports."""
    parameters = {
        "clk": "ASSOCIATED_BUSIF s_axi:m_axi, ASSOCIATED_RESET rst",
        "rst": "POLARITY ACTIVE_HIGH",
        "irq": "SENSITIVITY LEVEL_HIGH",
        "s_axi_awaddr": "PROTOCOL AXI4LITE, DATA_WIDTH 32",
        "m_axi_awaddr": f"PROTOCOL AXI4, DATA_WIDTH {config.bus_bits}, "
        f"MAX_BURST_LENGTH {BURST_BEATS}, SUPPORTS_NARROW_BURST 0",
    }

    def described(found: re.Match[str]) -> str:
        port = _port(found)
        kind = f"signal:{WIRES[port.name][0]}" if port.name in WIRES else "interface:aximm"
        values = {"INFO": f"xilinx.com:{kind}:1.0 {port.interface} {port.signal}"}
        if port.name in parameters:
            values["PARAMETER"] = f"XIL_INTERFACENAME {port.interface}, {parameters[port.name]}"
        lines = [f'  attribute \\X_INTERFACE_{name} "{text}"\n' for name, text in values.items()]
        return "".join(lines) + found[0]

    top, end, rest = netlist.partition("\nend\n")
    return _PORT.sub(described, top) + end + rest
