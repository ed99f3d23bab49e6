"""What a `sim` URI can set, and how each is read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilemac.transport import uri as uris
from tilemac_spec.mailbox import WATCHDOG_CYCLES


@dataclass(frozen=True, kw_only=True)
class Options:
    latency: int = 40
    stall: float = 0.0
    seed: int = 0
    memory: int = 1 << 30
    vcd: str | None = None
    firmware: str | None = None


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


READERS: dict[str, Callable[[str], Any]] = {
    # To the watchdog, a memory much slower than this is one that never answers.
    "latency": uris.integer(1, WATCHDOG_CYCLES // 2),
    "stall": uris.fraction,
    "seed": uris.integer(0, 2**64 - 1),
    "memory": uris.size(1 << 12, 1 << 32, multiple=1 << 12),
    "vcd": _file_to_write,
    "firmware": _file_to_read,
}
