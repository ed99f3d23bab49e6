"""Instruction selection: each placed operation becomes commands, using the hardware's loops."""

from tilemac_spec import commands
from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.memory import ADDRESS_BITS

from ...errors import CompileError
from ..tile.ir import Dot, Fill, FloatMap, Load, Map, MemorySpace, PlacedOp, Store, Type, View
from ..tile.layout import SCRATCHPADS, ceil_div, flip, is_dense
from ..tile.windows import POINT
from ..vector.float_selection import select_float_map
from ..vector.selection import select_map
from .images import by_planes, select_fill, set_kernel_loops, set_transposing


def select(ops: list[PlacedOp], config: Config) -> list[commands.Command]:
    """The commands for `ops`, as yet without tokens. Most make just one."""
    selected: list[commands.Command] = []
    for op in ops:
        if isinstance(op, Load):
            selected.append(_load(op, config))
        elif isinstance(op, Dot):
            matmul = _matmul(op, config)
            selected += by_planes(matmul, op) if op.b.planes > 1 else [matmul]
        elif isinstance(op, Fill):
            selected.append(select_fill(op))
        elif isinstance(op, Map):
            selected += select_map(op, config)
        elif isinstance(op, FloatMap):
            selected += select_float_map(op, config)
        else:
            selected.append(_store(op))
    return selected


def expect_format(format: Format, config: Config) -> None:
    """Refuse a dot that this Config's array cannot do."""
    if format not in config.formats:
        option = format.name.lower()
        raise CompileError(f"a dot of {option} weights needs a device with Config({option}=True)")


def _load(op: Load[View], config: Config) -> commands.Load:
    source, place = op.source, op.tile
    assert isinstance(place.space, MemorySpace)
    rows, length = source.stored_rows, source.columns * source.type.nbytes
    # The gaps in a tile that is written in place are other parts of it.
    gaps = op.transpose or (op.in_place and length != source.pitch)
    if place.pitch == source.pitch and is_dense(length, source.pitch, config) and not gaps:
        rows, length = 1, (rows - 1) * source.pitch + length
    load = commands.Load(
        target=SCRATCHPADS[place.space],
        local=place.offset,
        length=length,
        rows=rows,
        local_row_stride=place.pitch,
        planes=source.planes,
        local_plane_stride=place.plane_pitch,
        slot=source.slot,
        flip=source.type is Type.UINT8,
        offset=source.offset,
        row_stride=source.pitch % (1 << ADDRESS_BITS),
        plane_stride=source.plane_pitch % (1 << ADDRESS_BITS),
    )
    return set_transposing(load, op, config) if op.transpose else load


def _matmul(op: Dot[View], config: Config) -> commands.Matmul:
    a, b, stride = op.a, op.b, op.window.stride
    expect_format(format := b.type.array_format, config)
    if op.tile.planes > 1 and op.tile.plane_pitch != op.tile.rows and not op.depthwise:
        raise CompileError(f"the planes of a dot's sums must follow each other, unlike {op.tile}")
    matmul = commands.Matmul(
        accumulate=op.accumulate,
        activation=a.offset,
        weight=b.offset,
        accumulator=op.tile.offset,
        activation_zero=op.a_zero - flip(a.type),
        weight_zero=op.b_zero - flip(b.type),
        points=op.tile.rows,
        activation_point_stride=stride[1] * a.pitch,
        lines=op.tile.planes,
        activation_line_stride=stride[0] * a.plane_pitch,
        depth=a.columns,
        weight_row_stride=b.pitch,
        weight_step_stride=b.pitch * format.stored_rows(format.step(config.rows)),
        tiles=ceil_div(b.columns, config.cols),
        weight_tile_stride=config.cols * format.nbytes,
        accumulator_tile_stride=op.tile.pitch,
        format=format,
    )
    return set_kernel_loops(matmul, op, config) if op.window != POINT or op.depthwise else matmul


def _store(op: Store[View]) -> commands.Store:
    return commands.Store(
        slot=op.target.slot,
        offset=op.target.offset,
        rows=op.target.rows,
        columns=op.target.columns,
        row_stride=op.target.pitch,
        planes=op.target.planes,
        plane_stride=op.target.plane_pitch,
        accumulator=op.tile.offset,
        accumulator_tile_stride=op.tile.pitch,
        accumulator_plane_stride=op.tile.plane_pitch,
        add_bias=op.bias is not None,
        bias=op.bias.offset if op.bias else 0,
    )
