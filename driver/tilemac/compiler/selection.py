"""The pass that turns each placed operation into one command, using the hardware's loops."""

from tilemac_spec import commands
from tilemac_spec.config import Config

from .ir import Chip, Dot, Load, PlacedOp, Store, Type, View
from .layout import SCRATCHPADS, ceil_div, is_dense

# A flipped uint8 x is the int8 x - 128; subtracting this zero point gives x back.
_ZERO_POINT = {Type.INT8: 0, Type.UINT8: -128}


def select(ops: list[PlacedOp], config: Config) -> list[commands.Command]:
    """The commands for `ops`, as yet without tokens."""
    selected: list[commands.Command] = []
    for op in ops:
        if isinstance(op, Load):
            selected.append(_load(op, config))
        elif isinstance(op, Dot):
            selected.append(_matmul(op, config))
        else:
            selected.append(_store(op))
    return selected


def _load(op: Load[View], config: Config) -> commands.Load:
    source, place = op.source, op.tile
    assert isinstance(source.space, int) and isinstance(place.space, Chip)
    rows, length = source.rows, source.columns * source.type.nbytes
    if place.pitch == source.pitch and is_dense(length, source.pitch, config):
        rows, length = 1, (rows - 1) * source.pitch + length
    return commands.Load(
        target=SCRATCHPADS[place.space],
        local=place.offset,
        length=length,
        rows=rows,
        local_row_stride=place.pitch,
        slot=source.space,
        flip=source.type is Type.UINT8,
        offset=source.offset,
        row_stride=source.pitch,
    )


def _matmul(op: Dot[View], config: Config) -> commands.Matmul:
    return commands.Matmul(
        accumulate=op.accumulate,
        activation=op.a.offset,
        weight=op.b.offset,
        accumulator=op.tile.offset,
        activation_zero=_ZERO_POINT[op.a.type],
        weight_zero=_ZERO_POINT[op.b.type],
        points=op.a.rows,
        activation_point_stride=op.a.pitch,
        depth=op.a.columns,
        weight_row_stride=op.b.pitch,
        weight_step_stride=op.b.pitch * config.rows,
        tiles=ceil_div(op.b.columns, config.cols),
        weight_tile_stride=config.cols,
        accumulator_tile_stride=op.tile.pitch,
    )


def _store(op: Store[View]) -> commands.Store:
    assert isinstance(op.target.space, int)
    return commands.Store(
        slot=op.target.space,
        offset=op.target.offset,
        rows=op.target.rows,
        columns=op.target.columns,
        row_stride=op.target.pitch,
        accumulator=op.tile.offset,
        accumulator_tile_stride=op.tile.pitch,
        add_bias=op.bias is not None,
        bias=op.bias.offset if op.bias else 0,
    )
