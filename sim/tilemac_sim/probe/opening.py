"""From a `sim:probe` URI to its transport."""

from tilemac.errors import ToolchainError
from tilemac.transport.uri import Uri
from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_spec.config import PRESETS, Config

from ..rtl import READERS
from ..rtl.transport import Options
from . import build
from .transport import ProbeTransport


def connect(uri: Uri, config: Config | None) -> ProbeTransport:
    """Build the probing simulator unless it is cached, and start one."""
    readers = {name: reader for name, reader in READERS.items() if name != "vcd"}
    options = uri.read_options(**readers, signals=_patterns)
    try:
        library = build.library(Top(config or PRESETS["default"]), options.pop("signals", ()))
    except BuildError as error:
        raise ToolchainError(str(error)) from None
    return ProbeTransport(library, str(uri), Options(**options))


def _patterns(text: str) -> list[str]:
    return [pattern.strip() for pattern in text.split(",") if pattern.strip()]
