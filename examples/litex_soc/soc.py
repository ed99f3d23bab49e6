"""A LiteX SoC: a small RISC-V CPU, memories, a timer, a UART, and tilemac on its bus.

    python soc.py EXPORT OUTPUT

EXPORT is the folder from `tilemac verilog`. OUTPUT gets the SoC's Verilog, and its map for C.
"""

import contextlib
import logging
import sys
from pathlib import Path

from litex.build.generic_platform import Pins, Subsignal
from litex.build.sim import SimPlatform
from litex.soc.integration import export
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect.csr import CSRStorage
from migen import ClockDomain

UART = {"source_valid": 1, "source_ready": 1, "source_data": 8}
UART |= {"sink_valid": 1, "sink_ready": 1, "sink_data": 8}
PINS = [
    ("clk", 0, Pins(1)),
    ("rst", 0, Pins(1)),
    ("exited", 0, Pins(1)),
    ("exit_status", 0, Pins(8)),
    ("serial", 0, *(Subsignal(name, Pins(bits)) for name, bits in UART.items())),
]


def make_soc():
    from tilemac_litex import add_tilemac

    platform = SimPlatform("SIM", list(PINS))
    soc = SoCCore(
        platform,
        clk_freq=100_000_000,
        cpu_type="vexriscv",
        cpu_variant="minimal",  # RV32I, with no cache
        # The CPU fetches from the ROM while tilemac works in the main RAM.
        bus_interconnect="crossbar",
        # Any contents make LiteX load a memory from a file, which run.py writes for each program.
        integrated_rom_size=32 << 10,
        integrated_rom_init=[0],
        integrated_main_ram_size=2 << 20,
        integrated_main_ram_init=[0],
        uart_name="sim",
        timer_uptime=True,
        with_ctrl=False,
    )
    add_tilemac(soc)

    soc.clock_domains.cd_sys = ClockDomain("sys")
    soc.comb += soc.cd_sys.clk.eq(platform.request("clk"))
    soc.comb += soc.cd_sys.rst.eq(platform.request("rst"))
    # A write to this register ends the simulation.
    soc.exit = CSRStorage(8, name="exit")
    soc.comb += platform.request("exited").eq(soc.exit.re)
    soc.comb += platform.request("exit_status").eq(soc.exit.storage)
    return soc


def main(exported: Path, output: Path):
    sys.path.insert(0, str(exported.resolve()))
    logging.disable(logging.INFO)
    soc = make_soc()
    soc.finalize()
    verilog = soc.platform.get_verilog(soc, name="soc")
    regions = soc.bus.regions
    texts = {
        "mem.h": export.get_mem_header(regions),
        "soc.h": export.get_soc_header(soc.constants, with_access_functions=False),
        "csr.h": export.get_csr_header(soc.csr.regions, soc.constants, with_access_functions=False),
        "regions.ld": export.get_linker_regions(regions),
        "sources.txt": "".join(f"{source[0]}\n" for source in soc.platform.sources),
    }
    output.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(output):
        verilog.write("soc.v")
        for name, text in texts.items():
            Path(name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
