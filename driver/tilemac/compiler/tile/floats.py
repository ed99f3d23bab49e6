"""The builder of the tile IR's operation for the float lanes, and its rules."""

from typing import Any

from tilemac_spec.floats import (
    ABSENT,
    FIRST_SOURCES,
    LATER_SOURCES,
    OPERANDS,
    WORD_BYTES,
    Function,
    Operand,
    Operation,
    Reduction,
    Source,
)

from ...errors import CompileError
from . import parts
from .builder import Kernel
from .ir import FloatMap, Load, Map, Tile, Type, View
from .parts import Shape, shape_of, strides_of
from .types import expect_shape, shape_text

#: A tile, a number, or the spec's SAME or COLUMN.
Value = Tile | float | Operand

_RESULTS = Type.FLOAT32, Type.INT32, Type.INT8
_TILELESS = Source.NONE, Source.CONSTANT, Source.SAME, Source.COLUMN


def float_map(
    kernel: Kernel, a: Value, *, type: Type = Type.FLOAT32, into: Tile | None = None, **steps: Any
) -> Tile:
    """A new tile of `function((a operation b) * c) * d + e`, or else `into` with those values.

    `steps` are the options of `append`. `into` may be one of the float32 operands.
    """
    op = append(kernel, into or type, a, **steps)
    assert op.tile is not None
    return op.tile


def float_store(kernel: Kernel, target: View, a: Value, **steps: Any) -> None:
    """The same, and a store. One that follows at once takes no room, and no command of its own."""
    kernel.store(target, float_map(kernel, a, type=target.type, shape=shape_of(target), **steps))


def float_reduce(
    kernel: Kernel, reduction: Reduction, a: Value, reduced: Tile | None = None, **steps: Any
) -> Tile:
    """Only the reduction of each row: a float32 tile of one column, which may be `reduced`."""
    if reduced is None:
        values = [a, *(steps.get(name) for name in OPERANDS)]
        planes, rows, _ = steps.get("shape") or _broadcast(values)
        reduced = parts.empty(kernel, rows, 1, Type.FLOAT32, planes)
    append(kernel, None, a, reduction=reduction, reduced=reduced, **steps)
    return reduced


def append(
    kernel: Kernel,
    result: Type | Tile | None,
    a: Value,
    *,
    operation: Operation = Operation.ADD,
    b: Value | None = None,
    c: Value | None = None,
    function: Function = Function.NONE,
    d: Value | None = None,
    e: Value | None = None,
    reduction: Reduction = Reduction.NONE,
    reduced: Tile | None = None,
    shape: Shape | None = None,
) -> FloatMap[Tile]:
    """Add a float map, whose `result` is a new tile of some type, an earlier tile, or None.

    Operands broadcast as NumPy's do, to `shape` if that is given. One that the lanes cannot read in
    its place, such as sums for `b`, is first converted to a float32 tile.
    """
    values = [a, b, c, d, e]
    given = result if isinstance(result, Tile) else None
    shape = shape or (shape_of(given) if given else _broadcast(values))
    _check(kernel, result, shape, values, reduction, reduced)
    if operation is Operation.SELECT and (b is None or c is None):
        raise CompileError("a float map that selects needs both b and c")
    operands = [
        _operand(kernel, value, name, shape) for name, value in zip(OPERANDS, values, strict=True)
    ]
    tile = given
    if isinstance(result, Type):
        tile = Tile(len(kernel.ops), shape[1], shape[2], result, shape[0])
    operation = operation if operands[1] else Operation.ADD
    op = FloatMap(tile, shape, tuple(operands), operation, function, reduction, reduced)
    _check_overlap(op)
    op.in_place = given is not None
    kernel.ops.append(op)
    return op


def _broadcast(values: list[Any]) -> Shape:
    shapes = [shape_of(value) for value in values if isinstance(value, Tile)]
    if not shapes:
        raise CompileError("a float map that reads no tile needs a shape")
    planes, rows, columns = map(max, zip(*shapes, strict=True))
    return planes, rows, columns


def _check(
    kernel: Kernel,
    result: Type | Tile | None,
    shape: Shape,
    values: list[Any],
    reduction: Reduction,
    reduced: Tile | None,
) -> None:
    if min(shape) < 1:
        raise CompileError(f"a float map cannot be empty, as one of {shape} is")
    for tile in values:
        if isinstance(tile, Tile) and any(
            own not in (1, size) for own, size in zip(shape_of(tile), shape, strict=True)
        ):
            size = "x".join(map(str, shape[shape[0] == 1 :]))
            raise CompileError(f"a float map of {size} cannot read {tile}, of {shape_text(tile)}")
    if bool(reduction) != (reduced is not None) or not (result or reduced):
        raise CompileError("a float map needs a result, or a reduction and a tile to hold that")
    if reduced:
        parts.expect_writable(kernel, reduced)
        expect_shape(reduced, *shape[:2], 1, Type.FLOAT32)
    if result and (type := result if isinstance(result, Type) else result.type) not in _RESULTS:
        raise CompileError(f"a float map gives f32, i32 or i8, not {type}")
    if isinstance(result, Tile):
        parts.expect_writable(kernel, result)
    if isinstance(result, Tile) and shape_of(result) != shape:
        raise CompileError(f"a float map of {shape} cannot write {result}, of {shape_text(result)}")


def _check_overlap(op: FloatMap[Tile]) -> None:
    result = op.tile
    for tile in op.tiles():
        if result and parts.overlap(result, tile):
            same = (shape_of(tile), strides_of(tile)) == (shape_of(result), strides_of(result))
            if not same or tile.type is Type.INT8:
                raise CompileError(
                    f"a float map cannot write {result} while it reads {tile}: only elements of "
                    "four bytes can be replaced, each by its own result"
                )
    for used in (*op.tiles(), result):
        if used and op.reduced and parts.overlap(op.reduced, used):
            raise CompileError(f"a float map cannot reduce into {op.reduced} while it uses {used}")


def _operand(kernel: Kernel, value: Value | None, name: str, shape: Shape) -> Tile | Operand:
    if isinstance(value, Tile):
        return _readable(kernel, value, shape if name == "a" else None)
    if isinstance(value, Operand) or value is None:
        allowed = FIRST_SOURCES if name == "a" else LATER_SOURCES
        if not (value := value or ABSENT).is_one_of(allowed) or value.source not in _TILELESS:
            raise CompileError(f"a float map's {name} cannot be {value!r}")
        return value
    try:
        return Operand.constant(value)
    except ValueError as error:
        raise CompileError(str(error)) from None


def _readable(kernel: Kernel, tile: Tile, shape: Shape | None) -> Tile:
    """The tile, or a copy that the lanes can read. Only the first operand comes with a `shape`."""
    if not (tile.type.is_plain or tile.type is Type.FLOAT32):
        raise CompileError(f"a float map reads f32 and plain integers, not {tile.type}")
    is_sums, (_, pitch, _) = kernel.is_sums(tile), strides_of(tile)
    if tile.type is Type.FLOAT32 and not is_sums:
        return tile
    whole = kernel.ops[tile.number].tile
    assert isinstance(whole, Tile)
    if is_sums and tile.rows > 1 and pitch != whole.columns:
        return tile._replace(number=float_map(kernel, whole).number, type=Type.FLOAT32)
    if tile.type.nbytes < WORD_BYTES and not _is_aligned_int8(kernel, tile):
        tile = kernel.map(tile, type=Type.INT32)
    if shape and tile.columns == shape[2] and (tile.rows == shape[1] or not is_sums):
        return tile
    return float_map(kernel, tile)


def _is_aligned_int8(kernel: Kernel, tile: Tile) -> bool:
    offset, pitch, plane_pitch = strides_of(tile)
    steps = offset, pitch * (tile.rows > 1), plane_pitch * (tile.planes > 1)
    return (
        tile.type is Type.INT8
        and not any(step % WORD_BYTES for step in steps)
        and not any(
            isinstance(op, Load | Map) and op.transpose and op.tile.number == tile.number
            for op in kernel.ops[tile.number :]
        )
    )
