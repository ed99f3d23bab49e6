"""Copies of an array in another order, shape or type, made on the device if only it has the values.

The result is None where the host should do the work: it has the values already, or the
device has no vector unit, no room, or no such conversion.
"""

import contextlib
import functools
import math
from typing import NamedTuple

import numpy as np

from tilemac_spec.config import Config

from ...compiler.executable import Executable
from ...compiler.graph.nodes import (
    TYPES,
    Elementwise,
    Graph,
    Node,
    Reshape,
    Slice,
    Tensor,
    Transpose,
)
from ...compiler.graph.schedule import Schedule
from ...compiler.tile.ir import Type
from ...errors import CompileError, OutOfDeviceMemory
from ..launch import Launcher
from ..operand import Operand
from ..residency import Matrix
from .buffers import Buffers, padded_pitch

Shape = tuple[int, ...]
#: What a value of each size is copied as.
_BITS = {1: Type.INT8, 2: Type.INT16, 4: Type.INT32}


class _Copy(NamedTuple):
    """Slice, then reverse the axes if asked, then convert, and give the result a shape."""

    source: Tensor
    ranges: tuple[range, ...]
    transpose: bool
    type: Type
    shape: Shape


def rearranged(
    launcher: Launcher,
    operand: Operand,
    shape: Shape,
    *,
    ranges: tuple[range, ...] | None = None,
    transpose: bool = False,
    dtype: np.dtype | None = None,
) -> Operand | None:
    """The elements at `ranges`, by default all, with no padding between their rows."""
    matrix, old, new = operand.storage, operand.dtype, operand.dtype if dtype is None else dtype
    if not isinstance(matrix, Matrix) or matrix.host is not None or not launcher.config.lanes:
        return None
    if not (math.prod(shape) and operand.shape and (types := _types(old, new))):
        return None
    # A narrower integer is the low bytes of a wider one, which come first.
    parts = old.itemsize // types[0].nbytes
    *outer, last = ranges or map(range, operand.shape)
    last = range(last.start * parts, last.stop * parts, last.step * parts)
    columns = padded_pitch(operand) // types[0].nbytes or operand.shape[-1] * parts
    source = Tensor("x", (*operand.shape[:-1], columns), types[0])
    with launcher.using("copy", operand), contextlib.suppress(OutOfDeviceMemory, CompileError):
        steps = _compile(_Copy(source, (*outer, last), transpose, types[1], shape), launcher.config)
        whole = Operand((matrix.rows, matrix.pitch // old.itemsize), matrix)
        buffers = Buffers(launcher, steps[0].slots, {"x": whole})
        buffers.submit(steps, resident=len(steps))
        result = buffers.outputs()["y"].rows()
        result.dtype = new
        return Operand(shape, result)
    return None


def _types(old: np.dtype, new: np.dtype) -> tuple[Type, Type] | None:
    """What to read the values as, and what to write."""
    if old == new or (old.kind in "iu" and new.kind in "iu" and new.itemsize <= old.itemsize):
        return (bits, bits) if (bits := _BITS.get(new.itemsize)) else None
    source = Type.UINT8 if old.kind == "b" else TYPES.get(old)
    if source and new.kind in "iu" and new.itemsize in _BITS:
        return source, _BITS[new.itemsize]
    return None


@functools.lru_cache(maxsize=64)
def _compile(copy: _Copy, config: Config) -> list[Executable]:
    nodes: list[Node] = []
    tensor = source = copy.source

    def then(kind: type[Node], shape: Shape, type: Type, **fields: object) -> Tensor:
        output = Tensor("y" if kind is Reshape else kind.__name__, shape, type)
        nodes.append(kind(name=output.name, inputs=(tensor,), output=output, **fields))
        return output

    changes = copy.transpose or copy.type is not source.type
    if not changes or copy.ranges != tuple(map(range, source.shape)):
        ranges = tuple((it.start, it.stop, it.step) for it in copy.ranges)
        tensor = then(Slice, tuple(map(len, copy.ranges)), source.type, ranges=ranges)
    if copy.transpose:
        axes = tuple(reversed(range(len(tensor.shape))))
        tensor = then(Transpose, tensor.shape[::-1], source.type, axes=axes)
    if copy.type is not source.type:
        tensor = then(Elementwise, tensor.shape, copy.type)
    result = then(Reshape, copy.shape, copy.type)
    return Schedule(Graph((source,), (result,), tuple(nodes)), config).compile()
