"""From a `sim:probe` URI to its transport."""

import re
from pathlib import Path

from tilemac.errors import ToolchainError
from tilemac.transport.uri import Uri
from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_spec.config import PRESETS, Config

from ..rtl.layout import write_layout
from ..rtl.options import READERS, Options
from . import build
from .transport import ALL_CYCLES, ProbeTransport
from .waveform import WaveformTransport


def connect(uri: Uri, config: Config | None) -> ProbeTransport:
    """Build the probing simulator unless it is cached, and start one."""
    options = uri.read_options(**READERS, signals=_patterns, cycles=_cycles)
    if "cycles" in options and "vcd" not in options:
        raise ValueError(f"cycles limits a waveform, so {str(uri)!r} needs vcd=FILE too")
    signals, vcd = options.pop("signals", ()), options.pop("vcd", None)
    cycles = options.pop("cycles", ALL_CYCLES)
    try:
        library = build.library(Top(config or PRESETS["default"]).with_units(), signals)
    except BuildError as error:
        raise ToolchainError(str(error)) from None
    device = ProbeTransport(library, str(uri), Options(**options))
    # A pattern that fits nothing is an error, and must be found before a file is replaced.
    for pattern in signals:
        device.names(pattern)
    if vcd:
        device = WaveformTransport(library, str(uri), Options(**options), vcd, cycles)
        write_layout(Path(vcd))
    return device


def _patterns(text: str) -> list[str]:
    return [pattern.strip() for pattern in text.split(",") if pattern.strip()]


def _cycles(text: str) -> range:
    if match := re.fullmatch(r"(\d*) *[:-] *(\d*)", re.sub("[,_]", "", text)):
        first, end = (int(side) if side else None for side in match.groups())
        if cycles := ALL_CYCLES[first:end]:
            return cycles
    raise ValueError("a range FIRST:END, such as 2000:2500")
