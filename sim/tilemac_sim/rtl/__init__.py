"""The `sim` devices: the real gateware in Verilator or in CXXRTL, inside one C++ harness."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilemac.errors import ToolchainError
from tilemac.transport import uri as uris
from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.mailbox import WATCHDOG_CYCLES

from . import build
from .layout import write_layout
from .transport import Options, RtlTransport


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
    options = Options(**uri.read_options(**READERS))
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


def _file_to_write(text: str) -> str:
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError("a file in a folder that exists")
    return str(path)


def _file_to_read(text: str) -> str:
    path = Path(text).expanduser()
    if not path.is_file():
        raise ValueError("a file that exists")
    return str(path)


#: The options of every `sim` URI.
READERS: dict[str, Callable[[str], Any]] = {
    # To the watchdog, a memory much slower than this is one that never answers.
    "latency": uris.integer(1, WATCHDOG_CYCLES // 2),
    "stall": uris.fraction,
    "seed": uris.integer(0, 2**64 - 1),
    "memory": uris.size(1 << 12, 1 << 32, multiple=1 << 12),
    "vcd": _file_to_write,
    "firmware": _file_to_read,
}
