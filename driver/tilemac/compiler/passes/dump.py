"""A file for each pass of each kernel, in the folder that $TILEMAC_DUMP names."""

import itertools
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from tilemac_spec.commands import Command
from tilemac_spec.config import Config

from .. import assembly
from ..tile import printer
from ..tile.ir import Op, PlacedOp

VARIABLE = "TILEMAC_DUMP"
_kernels = itertools.count()


class Dump:
    """One kernel's folder. A file is written as its pass ends, so a failure leaves the earlier."""

    def __init__(self, ops: list[Op], config: Config) -> None:
        self._config, self._files = config, itertools.count()
        self._folder: Path | None = None
        if root := os.environ.get(VARIABLE):
            text = printer.kernel_text(ops)
            name = f"{next(_kernels):03}-{zlib.crc32(f'{config}{text}'.encode()):08x}"
            self._folder = Path(root).expanduser() / name
            self._folder.mkdir(parents=True, exist_ok=True)
            self._write("kernel.tir", text)

    def ops(self, name: str, ops: list[PlacedOp]) -> None:
        """Keep what a pass made."""
        if self._folder:
            self._write(f"{name}.tir", printer.listing(ops) + "\n")

    def commands(self, name: str, commands: Sequence[Command]) -> None:
        """Keep the commands as a pass left them."""
        if self._folder:
            self._write(f"{name}.s", assembly.commands_text(commands, {}, self._config))

    def _write(self, name: str, text: str) -> None:
        assert self._folder
        (self._folder / f"{next(self._files)}-{name}").write_text(text, encoding="utf-8")
