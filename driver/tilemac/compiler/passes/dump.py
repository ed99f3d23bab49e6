"""A file for each pass of each kernel, in the folder that $TILEMAC_DUMP names."""

import itertools
import os
import zlib
from pathlib import Path
from typing import Any

from tilemac_spec.config import Config

from .. import assembly
from ..tile import printer
from ..tile.ir import Op

VARIABLE = "TILEMAC_DUMP"
_kernels = itertools.count()


class Dump:
    """One kernel's folder. A file is written as its pass ends, so a failure leaves the earlier."""

    def __init__(self, ops: list[Op], config: Config) -> None:
        self._config, self._files = config, itertools.count()
        text = printer.kernel_text(ops)
        name = f"{next(_kernels):03}-{zlib.crc32(f'{config}{text}'.encode()):08x}"
        self._folder = Path(os.environ[VARIABLE]).expanduser() / name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._save("kernel.tir", text)

    def write(self, name: str, made: list[Any]) -> None:
        """Keep the operations or the commands that a pass made."""
        if name in ("select", "tokens"):
            self._save(f"{name}.s", assembly.commands_text(made, {}, self._config))
        else:
            self._save(f"{name}.tir", printer.listing(made) + "\n")

    def _save(self, name: str, text: str) -> None:
        (self._folder / f"{next(self._files)}-{name}").write_text(text, encoding="utf-8")
