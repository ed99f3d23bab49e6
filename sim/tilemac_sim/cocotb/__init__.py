"""Drive the generated Verilog from cocotb. It needs the packages cocotb and cocotbext-axi.

`launch.run_bench` builds and starts a simulator. Inside it, `bench.Bench` wires bus models to the
accelerator's ports, and `tilemac.open("cocotb")` puts the real driver and firmware on top of them.
"""

import sys

from tilemac.errors import DeviceNotFound
from tilemac.transport import Transport, Uri
from tilemac_spec.config import Config


def connect(uri: Uri, config: Config | None) -> Transport:
    """Attach to the latest Bench. Its Verilog has fixed the Config already."""
    uri.read_options()
    if uri.target:
        raise ValueError(f"the device 'cocotb' takes no target, and {str(uri)!r} has one")
    # Where no bench was ever imported, cocotb may not even be installed.
    benches = sys.modules.get(f"{__name__}.bench")
    if benches is None or benches.Bench.latest is None:
        raise DeviceNotFound(
            "there is no cocotb bench to open. In a cocotb test, make a "
            "tilemac_sim.cocotb.bench.Bench, and then open it inside cocotb.task.bridge."
        )
    from .transport import CocotbTransport

    return CocotbTransport(benches.Bench.latest)
