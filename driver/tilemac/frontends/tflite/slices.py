"""Operators that take tensors apart, or stack them."""

import itertools
from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from ...compiler.compose import GraphBuilder, resize
from ...compiler.graph.nodes import Tensor
from .layout import axis_of
from .model import Operator, Steps, Value, require, supported

Index = list[slice | int | EllipsisType | None]


def strided_index(operator: Operator) -> Index:
    """STRIDED_SLICE as NumPy's index. Bit i of each mask applies to entry i of the three lists."""
    options = operator.options
    supported(not options.get("Offset"), "its ends are offsets from its begins")
    index: Index = []
    entries = zip(*(operator.input(n).integers() for n in (1, 2, 3)), strict=True)
    for bit, (begin, end, stride) in enumerate(entries):
        masks = {name for name in options if name.endswith("Mask") and options[name] >> bit & 1}
        if "EllipsisMask" in masks:
            index.append(...)
        elif "NewAxisMask" in masks:
            index.append(None)
        elif "ShrinkAxisMask" in masks:
            require(stride > 0, "it drops an axis that it walks backwards")
            index.append(0 if "BeginMask" in masks else begin)
        else:
            start = None if "BeginMask" in masks else begin
            index.append(slice(start, None if "EndMask" in masks else end, stride))
    return index


def plain_index(operator: Operator) -> Index:
    """SLICE as NumPy's index. A size of -1 runs to the end."""
    index: Index = []
    begins, sizes = operator.input(1).integers(), operator.input(2).integers()
    for length, begin, size in zip(operator.input().shape, begins, sizes, strict=True):
        end = length if size == -1 else begin + size
        require(0 <= begin <= end <= length, f"it takes {size} from {begin} of {length}")
        index.append(slice(begin, end))
    return index


def _indexed(g: GraphBuilder, x: Tensor, index: Index) -> Tensor:
    try:
        shape = np.broadcast_to(np.int8(0), x.shape)[tuple(index)].shape
    except IndexError as error:
        raise ValueError(f"its index does not fit the shape {x.shape}: {error}") from None
    supported(0 not in shape, "its output is empty")
    entries = [it for it in index if it is not None]
    cuts: list[slice] = []
    for it in entries:
        if it is ...:
            cuts += [slice(None)] * (len(x.shape) - len(entries) + 1)
        else:
            cuts.append(it if isinstance(it, slice) else slice(it, it + 1 or None))
    return g.reshape(g.slice(x, cuts), shape)


def slice_(operator: Operator) -> Steps:
    """SLICE and STRIDED_SLICE."""
    g, x = operator.builder(), operator.input().tensor
    index = plain_index(operator) if operator.op == "SLICE" else strided_index(operator)
    return operator.built(g, _indexed(g, x, index))


def _axis(axis: Value, x: Value) -> int:
    require(axis.size == 1, f"it names {axis.size} axes")
    return axis_of(axis.integers()[0], len(x.shape))


def _parts(operator: Operator, x: Value, axis: int, cuts: Sequence[slice | int]) -> Steps:
    g, before = operator.builder(), [slice(None)] * axis
    return operator.built(g, *(_indexed(g, x.tensor, [*before, cut]) for cut in cuts))


def split(operator: Operator) -> Steps:
    """Into equal parts. The axis is the first input."""
    x, count = operator.input(1), len(operator.outputs)
    axis = _axis(operator.input(0), x)
    size, rest = divmod(x.shape[axis], count)
    require(not rest, f"it cannot cut {x.shape[axis]} into {count} equal parts")
    return _parts(operator, x, axis, [slice(n * size, (n + 1) * size) for n in range(count)])


def split_v(operator: Operator) -> Steps:
    """Into parts of given sizes, of which one may be -1."""
    x, given = operator.input(), operator.input(1).integers()
    axis = _axis(operator.input(2), x)
    sizes = [x.shape[axis] - sum(given) - 1 if size == -1 else size for size in given]
    fits = given.count(-1) < 2 and sum(sizes) == x.shape[axis] and min(sizes, default=0) >= 0
    require(fits, f"it cannot cut {x.shape[axis]} into {given}")
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return _parts(operator, x, axis, [slice(*pair) for pair in ends])


def unpack(operator: Operator) -> Steps:
    """One output for each index of an axis."""
    x = operator.input()
    axis = axis_of(operator.options.get("Axis", 0), len(x.shape))
    require(x.shape[axis] == len(operator.outputs), f"it has {len(operator.outputs)} outputs")
    return _parts(operator, x, axis, range(x.shape[axis]))


def pack(operator: Operator) -> Steps:
    """As np.stack."""
    g, shape = operator.builder(), operator.input().shape
    parts = [operator.input(number) for number in range(len(operator.inputs))]
    tensors = [part.tensor for part in parts]
    require(all(part.shape == shape for part in parts), "its inputs differ in shape")
    require(all(part.is_like(operator.output) for part in parts), "its inputs differ in scale")
    axis = axis_of(operator.options.get("Axis", 0), len(shape) + 1)
    longer = (*shape[:axis], 1, *shape[axis:])
    return operator.built(g, g.concatenate([g.reshape(x, longer) for x in tensors], axis))


def gather(operator: Operator) -> Steps:
    """At constant indices."""
    g, x, where = operator.builder(), operator.input().tensor, operator.input(1)
    supported(not operator.options.get("BatchDims"), "it has batch axes")
    supported(0 < where.size <= resize.LONGEST_AXIS, f"it has {where.size:,} indices")
    axis = axis_of(operator.options.get("Axis", 0), len(x.shape))
    supported(where.type in ("int32", "int64"), f"its indices are {where.type}")
    indices = np.array(where.integers())
    require(0 <= indices.min() <= indices.max() < x.shape[axis], "an index is outside its axis")
    shape = (*x.shape[:axis], *where.shape, *x.shape[axis + 1 :])
    return operator.built(g, g.reshape(resize.take(g, x, indices, axis), shape))
