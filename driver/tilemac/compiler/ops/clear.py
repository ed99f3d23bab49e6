"""A program that writes zeros to a buffer, so that they need not cross a slow link."""

import functools

from tilemac_spec.config import Config

from ..executable import Executable, Role, Slot
from ..passes.lower import lower
from ..tile import parts
from ..tile.builder import Kernel
from ..tile.ir import Type, View
from ..tile.layout import LONGEST_SIDE
from .cuts import spans

_ROW_BYTES = 256


@functools.lru_cache(maxsize=16)
def compile_clear(nbytes: int, config: Config) -> Executable:
    """Its one slot is "zeros". The vector unit stores one row of them again and again."""
    kernel, (rows, rest) = Kernel(), divmod(nbytes, _ROW_BYTES)
    words = _ROW_BYTES // Type.INT32.nbytes
    for band in spans(rows, LONGEST_SIDE) if rows else ():
        zeros = parts.strided(kernel.fill(1, words, Type.INT32, 0), (1, len(band), words), 0, 0, 0)
        target = View(0, band.start * _ROW_BYTES, len(band), words, _ROW_BYTES, Type.INT32)
        kernel.store(target, zeros)
    if rest:
        tail = View(0, rows * _ROW_BYTES, 1, rest, rest, Type.INT8)
        kernel.store(tail, kernel.fill(1, rest, Type.INT8, 0))
    return lower(kernel, config, [Slot("zeros", Role.OUTPUT, 0, (nbytes,))])
