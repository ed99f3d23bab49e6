"""The rules of a map: its types, and where and when its operands can be read."""

from tilemac_spec.vector import TABLE_BYTES

from ...errors import CompileError
from ..tile.ir import Map, Store, Tile, Type
from ..tile.types import expect_plain, expect_shape, shape_text
from ..tile.windows import POINT, positions
from .arithmetic import IDENTITY


def check_map(op: Map[Tile], type: Type) -> Tile:
    """Refuse an ill-typed map, or else give a tile of its result's shape."""
    first, second, unit = op.first, op.second, op.unit
    # Words that are only moved can hold anything.
    if not (op.transpose and op.arithmetic == IDENTITY and type is first.type is Type.FLOAT32):
        expect_plain("a map", type, first.type, (second or first).type)
    own = planes, rows = positions(first, op.window)
    columns = first.columns
    if second:
        planes, rows = max(planes, second.planes), max(rows, second.rows)
        repeats = all(p in (1, planes) and r in (1, rows) for p, r in (own, positions(second)))
        if second.columns != columns or not repeats:
            raise CompileError(
                f"a map cannot combine a {shape_text(first)} tile with a {shape_text(second)} tile"
            )
    for row in filter(None, (op.bias, op.multipliers, op.shifts)):
        expect_shape(row, 1, 1, columns, Type.INT32)
    if (op.multipliers is None) != (op.shifts is None):
        raise CompileError("a map takes the columns' multipliers and shifts together")
    if op.table:
        wanted = Type.UINT8 if type is Type.UINT8 and not unit else Type.INT8
        expect_shape(op.table, 1, 1, TABLE_BYTES, wanted)
    if unit and not unit.elementwise:
        if columns != unit.inputs:
            raise CompileError(f"{unit.name} takes rows of {unit.inputs}, not of {columns}")
        columns = unit.outputs
    if op.transpose:
        if len(op.operands()) > 1 or unit or op.window != POINT or planes > 1:
            raise CompileError("a map that transposes takes one flat tile, and arithmetic")
        rows, columns = columns, rows
    return Tile(0, rows, columns, type, planes)


def scratchpad_operands(op: Map[Tile]) -> list[str]:
    """The operands that cannot be sums: only the first can, if it is read once and in order."""
    first, second = op.first, op.second or op.first
    repeated = second.planes > first.planes or second.rows > first.rows
    in_order = op.window == POINT and not op.transpose and not repeated
    return list(op.operands())[in_order:]


def can_run_at_store(op: Map[Tile], store: Store[Tile], changed: dict[int, int]) -> bool:
    """Whether a map would give the same bytes if it ran now and wrote them to memory.

    `changed` gives the last operation to write each tile that an earlier one made.
    """
    # A uint8 table is flipped on the chip, and so are the results that come out of it.
    flipped = op.table is not None and op.table.type is Type.UINT8
    last = max(changed.get(tile.number, 0) for tile in (op.tile, *op.operands().values()))
    return not flipped and store.tile == op.tile and last <= op.tile.number
