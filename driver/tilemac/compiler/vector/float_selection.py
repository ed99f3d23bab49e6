"""The commands of one float map: a FloatVector, or at worst one for each plane."""

from dataclasses import replace

from tilemac_spec.config import Config
from tilemac_spec.floats import COLUMN, WORD_BYTES, FloatVector, Operand, Result, Source

from ...errors import CompileError
from ..tile.ir import FloatMap, MemorySpace, Type, View
from ..tile.layout import LONGEST_SIDE, SCRATCHPADS

_RESULTS = {Type.FLOAT32: Result.FLOAT32, Type.INT32: Result.INT32, Type.INT8: Result.INT8}
_SOURCES = {Type.FLOAT32: Source.EACH, Type.INT32: Source.INT32, Type.INT8: Source.INT8}


def require_float_lanes(config: Config) -> None:
    """Refuse a device that cannot compute in float32."""
    if not config.float_lanes:
        raise CompileError(
            "float32 arithmetic needs a device with Config(float_lanes=True), "
            'such as config="transformer"'
        )


def select_float_map(op: FloatMap[View], config: Config) -> list[FloatVector]:
    """A command's reductions are evenly spaced, so any that are not take one for each plane."""
    require_float_lanes(config)
    (planes, rows, _), reduced = op.shape, op.reduced
    if reduced and planes > 1 and rows > 1 and reduced.plane_pitch != rows * reduced.pitch:
        return [_command(_plane(op, plane)) for plane in range(planes)]
    return [_command(_as_one_row(op))]


def _plane(op: FloatMap[View], plane: int) -> FloatMap[View]:
    def cut(view: View) -> View:
        step = view.plane_pitch * (view.planes > 1)
        return view._replace(offset=view.offset + plane * step, planes=1)

    return replace(op.with_tiles(cut), shape=(1, *op.shape[1:]))


def _as_one_row(op: FloatMap[View]) -> FloatMap[View]:
    """Rows with no gaps as one long row, which fills the lanes however short they are."""
    planes, rows, columns = op.shape
    size = planes * rows * columns
    if size == columns or size > LONGEST_SIDE or op.reduced or op.values[0] == COLUMN:
        return op
    assert op.tile is not None
    for view in (op.tile, *op.tiles()):
        length = columns * view.type.nbytes
        dense = (
            (view.planes, view.rows, view.columns) == op.shape
            and (rows == 1 or view.pitch == length)
            and (planes == 1 or view.plane_pitch == rows * length)
        )
        repeated = _size(view) == 1 and view.type is Type.FLOAT32
        if view.space is MemorySpace.ACCUMULATOR or not (dense or repeated):
            return op

    def flat(view: View) -> View:
        return view._replace(planes=1, rows=1, columns=_size(view))

    return replace(op.with_tiles(flat), shape=(1, 1, size))


def _size(view: View) -> int:
    return view.planes * view.rows * view.columns


def _command(op: FloatMap[View]) -> FloatVector:
    planes, rows, columns = op.shape
    a, b, c, d, e = (_operand(v, columns) if isinstance(v, View) else v for v in op.values)
    command = FloatVector(planes=planes, rows=rows, columns=columns, a=a, b=b, c=c, d=d, e=e)
    command.operation, command.function, command.result = op.operation, op.function, Result.NONE
    if result := op.tile:
        command.result, command.offset = _RESULTS[result.type], result.offset
        command.row_stride = result.pitch * (rows > 1)
        command.plane_stride = result.plane_pitch * (planes > 1)
        if isinstance(result.space, MemorySpace):
            command.to_scratchpad, command.target = True, SCRATCHPADS[result.space]
        else:
            command.slot = result.space
    if reduced := op.reduced:
        command.reduction, command.reduced = op.reduction, reduced.offset
        stride = reduced.pitch if rows > 1 else reduced.plane_pitch
        command.reduced_stride = stride if planes * rows > 1 else WORD_BYTES
    return command


def _operand(view: View, columns: int) -> Operand:
    stride = view.pitch * (view.rows > 1)
    if view.space is MemorySpace.ACCUMULATOR:
        source, stride = Source.SUMS if view.type is Type.INT32 else Source.FLOAT_SUMS, view.pitch
    else:
        source = Source.ROW if view.columns < columns else _SOURCES[view.type]
    try:
        return Operand.of(source, view.offset, stride, view.plane_pitch * (view.planes > 1))
    except ValueError as error:
        raise CompileError(f"the float lanes cannot address {view}: {error}") from None
