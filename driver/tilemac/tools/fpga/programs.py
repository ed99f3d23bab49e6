"""Running the programs of the `fpga` extra, wherever pip has put them."""

import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path

from tilemac_build import BuildError, process

#: Place and route of a full part can take an hour, and longer on a busy machine.
_TIMEOUT_SECONDS = 4 * 3600


def _entry_point(program: str) -> importlib.metadata.EntryPoint:
    for found in importlib.metadata.entry_points(group="console_scripts", name=program):
        return found
    raise BuildError(f"{program} is not installed; in tilemac's folder, run: pip install '.[fpga]'")


def version(program: str) -> str:
    """The version of the distribution that holds `program`."""
    distribution = _entry_point(program).dist
    return distribution.version if distribution else ""


def run(program: str, arguments: Sequence[str], *, what: str, cwd: Path) -> str:
    """Run `program` in `cwd`. Name files relative to it: YoWASP programs see a private /tmp."""
    entry = _entry_point(program)
    start = f"import sys, {entry.module} as tool; sys.exit(tool.{entry.attr}())"
    command = [sys.executable, "-c", start, *arguments]
    return process.run(command, what=what, cwd=cwd, timeout=_TIMEOUT_SECONDS)
