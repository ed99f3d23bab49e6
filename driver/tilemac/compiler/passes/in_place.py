"""What parts of tiles, writes in place and the float lanes add to lifetimes and to allocation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from tilemac_spec.config import Config

from ...errors import CompileError
from ..tile.ir import (
    Empty,
    Fill,
    FloatMap,
    Load,
    Map,
    MemorySpace,
    Op,
    PlacedOp,
    Store,
    Tile,
    Type,
    View,
)
from ..tile.parts import extent, shape_of, strides_of
from ..tile.types import shape_text

if TYPE_CHECKING:
    from .allocate import Allocator
    from .lifetimes import Lifetimes


def note_uses(lifetimes: "Lifetimes", ops: list[Op], now: int) -> None:
    """Record what a map of either kind reads, and what it, a fill or a load changes."""
    op = ops[now]
    if isinstance(op, Load | Fill | Map):
        written = [op.tile] * op.in_place
        if isinstance(op, Map):
            lifetimes.read(now, *op.operands().values())
        elif isinstance(op, Load) and op.transpose:
            lifetimes.transposed.add(op.tile.number)
    else:
        assert isinstance(op, FloatMap)
        lifetimes.aligned = True
        lifetimes.read(now, *op.tiles())
        written = [t for t in (op.tile if op.in_place else None, op.reduced) if isinstance(t, Tile)]
        after = ops[now + 1] if now + 1 < len(ops) else None
        if isinstance(after, Store) and after.tile == op.tile and not op.in_place:
            lifetimes.computed[now + 1] = op
    for tile in written:
        lifetimes.changed[tile.number] = now
        lifetimes.gapless.add(tile.number)


def place_in_place(allocator: "Allocator", now: int, op: Op) -> Iterator[PlacedOp]:
    """What an Empty, a float map or any other write into an earlier tile becomes."""
    if isinstance(op, FloatMap):
        yield from _float_map(allocator, now, op)
    elif isinstance(op, Empty):
        for memory in allocator.lifetimes.spaces(op.tile):
            allocator.take(op.tile, memory, now)
    else:
        assert isinstance(op, Load | Fill | Map)
        for memory in _read_later(allocator, op.tile, now):
            place: Any = allocator.at(op.tile, memory)
            if isinstance(op, Map):
                yield place_map(allocator, op, place)
            else:
                yield cast(PlacedOp, replace(op, tile=place))


def place_map(allocator: "Allocator", op: Map[Tile], result: View) -> Map[View]:
    """A map with its operands where they lie."""
    operands = {name: allocator.at(tile) for name, tile in op.operands().items()}
    return replace(op, tile=result, **operands)  # type: ignore[arg-type, return-value]


def _read_later(allocator: "Allocator", tile: Tile, now: int) -> list[MemorySpace]:
    return [memory for memory, last in allocator.lifetimes.spaces(tile).items() if last > now]


def _float_map(allocator: "Allocator", now: int, op: FloatMap[Tile]) -> list[FloatMap[View]]:
    """One for each place that needs its results. The last also reduces, and may be in place."""
    results: list[View | None] = []
    if stored := allocator.lifetimes.computed.get(now + 1) is op:
        store = allocator.ops[now + 1]
        assert isinstance(store, Store)
        results.append(store.target)
    if op.tile:
        for memory in _read_later(allocator, op.tile, now + stored):
            if not op.in_place and not _takes_over(allocator, now, op, memory):
                allocator.take(op.tile, memory, now)
            results.append(allocator.at(op.tile, memory))
        results.sort(key=lambda view: view is not None and view.space is MemorySpace.PARAMETER)
    reduced = None
    if op.reduced and _read_later(allocator, op.reduced, now):
        reduced, results = allocator.at(op.reduced), results or [None]
    values = tuple(allocator.at(v) if isinstance(v, Tile) else v for v in op.values)
    placed = [FloatMap(view, op.shape, values, op.operation, op.function) for view in results]
    if reduced:
        placed[-1] = replace(placed[-1], reduction=op.reduction, reduced=reduced)
    return placed


def _takes_over(allocator: "Allocator", now: int, op: FloatMap[Tile], memory: MemorySpace) -> bool:
    """Give a new result the room of an operand that is not read again, if it has one like it."""
    result, lifetimes, tiles = op.tile, allocator.lifetimes, op.tiles()
    assert isinstance(result, Tile)
    if memory is not MemorySpace.PARAMETER or result.type is Type.INT8:
        return False
    # Two loads of the same bytes share their room, so a part may lie in another tile's.
    parts = [allocator.held.get((tile.number, memory)) for tile in tiles if tile.strides]
    for tile in tiles:
        if (
            shape_of(tile) == op.shape
            and tile.type.nbytes == result.type.nbytes
            and lifetimes.home(tile) is memory
            and not {tile.number, result.number} & lifetimes.transposed
            and (held := allocator.held[tile.number, memory]).needed_until == now
            and not any(part is held for part in parts)
        ):
            held.needed_until, held.overwritten = lifetimes.spaces(result)[memory], True
            allocator.held[result.number, memory] = held
            allocator.places[result.number, memory] = allocator.at(tile)._replace(type=result.type)
            return True
    return False


def transposed_pitch(tile: Tile, config: Config) -> int:
    """The pitch of a tile that a transposing load writes."""
    if not config.transpose:
        raise CompileError("a transposing load needs a device with Config(transpose=True)")
    return config.transposed_stride(tile.columns, tile.type.nbytes)


def place_part(tile: Tile, whole: View, config: Config) -> View:
    """Where a part lies, given where its whole does."""
    offset, pitch, plane_pitch = strides_of(tile)
    if extent(tile).stop > whole.planes * whole.rows * whole.columns:
        raise CompileError(f"{tile} reaches past its whole, of {shape_text(whole)}")
    steps = offset, pitch * (tile.rows > 1), plane_pitch * (tile.planes > 1)
    nbytes, format = tile.type.nbytes, tile.type.array_format
    in_sums = whole.space is MemorySpace.ACCUMULATOR
    packed = tile.type in (Type.INT4, Type.SPARSE_INT8, Type.SPARSE_UINT8)

    def refuse(reason: str) -> CompileError:
        return CompileError(f"{tile} cannot be addressed on the chip: {reason}")

    if not (in_sums or packed) and whole.pitch == whole.columns * nbytes:
        start, down, deep = (step * nbytes for step in steps)
    else:
        rows, columns = zip(*(divmod(step, whole.columns) for step in steps), strict=True)
        last = columns[0] + columns[1] * (tile.rows - 1) + columns[2] * (tile.planes - 1)
        if last + tile.columns > whole.columns:
            raise refuse("its rows run from one row of the whole into the next")
        if (in_sums or packed) and steps[1] not in (0 if tile.rows == 1 else None, whole.columns):
            raise refuse("its rows must be neighbours in the whole")
        if in_sums and any(column % config.cols for column in columns):
            raise refuse(f"its columns must start at a multiple of the array's {config.cols}")
        if packed and (rows[0] % format.block_depth or tile.planes > 1):
            raise refuse(f"packed weights start at a multiple of {format.block_depth} rows")
        start, down, deep = (
            row + column // config.cols * whole.pitch
            if in_sums
            else format.stored_rows(row) * whole.pitch + column * nbytes
            for row, column in zip(rows, columns, strict=True)
        )
    down = whole.pitch if in_sums or packed or tile.rows == 1 else down
    shape = tile.rows, tile.columns, down, tile.type, tile.planes
    return View(whole.space, whole.offset + start, *shape, deep)
