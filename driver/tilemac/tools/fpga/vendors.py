"""What each vendor's parts hold, and what a vendor's own tools need to build for them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from .estimate import ECP5_PARTS, GOWIN_PARTS, Resources


class Part(NamedTuple):
    """What a part holds. Its LUTs count as so many of four inputs."""

    name: str
    capacity: Resources
    #: The size of a block RAM, over that of the ECP5's.
    block_share: float


def _xilinx(luts: int, multipliers: int, block_rams: int) -> tuple[Resources, float]:
    # A LUT of six inputs does the work of two of four at best, and has two flip-flops.
    return Resources(2 * luts, 2 * luts, multipliers, block_rams), 1


def _cells(cells: int, multipliers: int, block_rams: int, share: float) -> tuple[Resources, float]:
    return Resources(cells, cells, multipliers, block_rams), share


#: From the data sheets, by a pattern for the start of the name: the parts of amaranth-boards.
_PARTS = {
    "xc3s200a": _cells(3584, 16, 16, 1),
    "xc6slx9": _xilinx(5720, 16, 32),
    "xc6slx45": _xilinx(27288, 58, 116),
    "xc7a15t": _xilinx(10400, 45, 50),
    "xc7a35t": _xilinx(20800, 90, 100),
    "xc7a50t|xc7s50": _xilinx(32600, 120, 150),
    "xc7a100t": _xilinx(63400, 240, 270),
    "xc7a200t": _xilinx(134600, 740, 730),
    "xc7k325t": _xilinx(203800, 840, 890),
    "xc7s25": _xilinx(14600, 80, 90),
    "xc7z007s": _xilinx(14400, 66, 100),
    "xc7z010": _xilinx(17600, 80, 120),
    "xc7z020": _xilinx(53200, 220, 280),
    "xcku040": _xilinx(242400, 1920, 1200),
    "ep3c16": _cells(15408, 56, 56, 1 / 2),
    "ep3c25": _cells(24624, 66, 66, 1 / 2),
    "ep4ce6": _cells(6272, 15, 30, 1 / 2),
    "ep4ce22": _cells(22320, 66, 66, 1 / 2),
    "10m50": _cells(49760, 144, 182, 1 / 2),
    "5ceba4": _cells(49000, 132, 308, 1 / 2),
    "5csema5": _cells(85000, 174, 397, 1 / 2),
    "5cseba6": _cells(110000, 224, 557, 1 / 2),
    "ice40(hx|lp)1k": _cells(1280, 0, 16, 1 / 4),
    "ice40(hx|lp)[48]k": _cells(7680, 0, 32, 1 / 4),
    "ice40up5k": _cells(5280, 8, 30, 1 / 4),
    "lcmxo2-256": _cells(256, 0, 0, 1 / 2),
    "lcmxo2-1200": _cells(1280, 0, 7, 1 / 2),
    "lcmxo2-4000": _cells(4320, 0, 10, 1 / 2),
    "lcmxo2-7000|lcmxo3lf?-6900": _cells(6864, 0, 26, 1 / 2),
    **{rf"lfe5u\w*-{size}": (held, 1) for size, held in ECP5_PARTS.items()},
    **{rf"gw[12]\w+-[a-z]{{2}}{size}(?!\d)": (held, 1) for size, held in GOWIN_PARTS.items()},
}

#: As Vivado, Quartus and Synplify each spell it. Without it, a product of 9 bits goes into LUTs.
_IN_DSP = '(* use_dsp = "yes", multstyle = "dsp", syn_dspstyle = "dsp" *)'
_NAME = r"(?:\\\S+ |\w+)"


def find_part(platform: Any) -> Part | None:
    """The platform's part, if its size is known."""
    name = getattr(platform, "device", None) or platform.part
    for pattern, (capacity, block_share) in _PARTS.items():
        if re.match(pattern, name, re.IGNORECASE):
            return Part(name, capacity, block_share)
    return None


def prepare(folder: Path) -> None:
    """Add to the sources that Amaranth has written there."""
    for name, change in {
        "top.v": with_dsp_attributes,
        "top.xdc": with_generated_clock,
        "top.sdc": with_generated_clock,
    }.items():
        if (path := folder / name).exists():
            path.write_text(change(path.read_text(encoding="utf-8")), encoding="utf-8")


def with_dsp_attributes(verilog: str) -> str:
    """Yosys's Verilog, with the wire of each product of two signals marked for a DSP block."""

    def marked(module: str) -> str:
        for wire, factors in re.findall(rf"^  assign ({_NAME}) = (.* \* .*);$", module, re.M):
            if not re.search(r"(^|\* )(\$signed\()?\d+'", factors):
                declared = rf"^  (?=wire \[\d+:0\] {re.escape(wire)};)"
                module = re.sub(declared, f"  {_IN_DSP}\n  ", module, flags=re.M)
        return module

    return "endmodule".join(map(marked, verilog.split("endmodule")))


def with_generated_clock(constraints: str) -> str:
    """Make the core's clock one that is derived from the oscillator.

    Amaranth can only declare it as a clock of its own. A tool would then leave the divider's delay
    out of each path between the two, and with it their hold violations.
    """
    core = re.search(r"^create_clock -name \W?half\W? -period \S+ (.+)\n", constraints, re.M)
    oscillator = re.search(r"^create_clock -name (\S+__(?:io|p)\W?) ", constraints, re.M)
    if not (core and oscillator):
        return constraints
    derived = f"-source [get_ports {oscillator[1]}] -divide_by 2 {core[1]}"
    return constraints.replace(core[0], "") + f"\ncreate_generated_clock -name half {derived}\n"
