"""The `sim` devices: the real gateware, with Verilator or without, inside one C++ harness."""

import dataclasses
from pathlib import Path

from tilemac.errors import ToolchainError
from tilemac.transport import uri as uris
from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_spec.config import PRESETS, Config

from . import build
from .layout import write_layout
from .options import READERS, Options
from .transport import RtlTransport


def connect(uri: uris.Uri, config: Config | None) -> RtlTransport:
    """Build the simulator unless it is cached, and start one."""
    if uri.target and uri.target not in (*build.SIMULATORS, "probe"):
        choices = ", ".join(f"sim:{name}" for name in build.SIMULATORS) + " and sim:probe"
        raise ValueError(f"unknown simulator {uri.target!r} in {str(uri)!r}; there are {choices}")
    probing = sorted(uri.options.keys() & {"cycles", "signals"})
    if probing and uri.target in build.SIMULATORS:
        raise ValueError(
            f"only sim:probe takes {probing[0]}; write that in place of sim:{uri.target}"
        )
    if probing or uri.target == "probe":
        from ..probe import opening

        return opening.connect(dataclasses.replace(uri, target="probe"), config)
    if "board" in uri.options:
        from ..board import transport

        return transport.connect(uri, config)
    # The last three were dealt with above. They are named so that a mistyped one finds them.
    options = Options(**uri.read_options(**READERS, board=str, cycles=str, signals=str))
    simulator = uri.target or build.preferred_simulator()
    top = Top(config or PRESETS["default"]).with_units()
    try:
        library = build.library(simulator, top, trace=options.vcd is not None)
    except BuildError as error:
        raise ToolchainError(str(error)) from None
    device = RtlTransport(library, str(dataclasses.replace(uri, target=simulator)), options)
    if options.vcd:
        device.read([])  # It takes no cycle, and writes out the waveform's header.
        write_layout(Path(options.vcd))
    return device
