"""The commands of one map: a Configure and a Vector for each run of columns."""

from collections.abc import Iterator
from dataclasses import replace

from tilemac_spec.commands import Command
from tilemac_spec.config import Config
from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import Configure, Custom, Vector, Width

from ...errors import CompileError
from ..tile.ir import Map, MemorySpace, Type, View
from ..tile.layout import SCRATCHPADS, flip

_WIDTHS = {width.nbytes: width for width in Width}


def select_map(op: Map[View], config: Config) -> Iterator[Command]:
    """The vector unit holds the values of only so many columns, so a wider map goes in runs."""
    if not config.lanes:
        raise CompileError("this needs the vector unit, which a Config with lanes=0 does not have")
    if op.transpose:
        op = _by_elements(op)
    columns = run = op.first.columns
    if op.bias or op.multipliers:
        run = config.vector_columns // config.cols * config.cols
        if op.unit and not op.unit.elementwise and columns > run:
            raise CompileError(
                f"{op.unit.name} takes rows of {columns}, and only {run} columns can each have a "
                "bias or a scale on the way there; apply those in a step of their own"
            )
    for start in range(0, columns, run):
        piece = _columns(op, start, min(run, columns - start), config) if run < columns else op
        yield _configure(piece, copy_table=start == 0)
        yield _vector(piece, config)


def _by_elements(op: Map[View]) -> Map[View]:
    """A transposition, as planes of rows of one element: those can be any distance apart."""
    first, result = op.first, op.tile

    def elements(view: View, across: int, down: int) -> View:
        return View(view.space, view.offset, first.columns, 1, across, view.type, first.rows, down)

    return replace(
        op,
        first=elements(first, first.type.nbytes, first.pitch),
        tile=elements(result, result.pitch, result.type.nbytes),
    )


def _columns(op: Map[View], start: int, count: int, config: Config) -> Map[View]:
    def cut(view: View) -> View:
        if view.space is MemorySpace.ACCUMULATOR:
            offset = view.offset + start // config.cols * view.pitch
            return view._replace(offset=offset, columns=count)
        return view.part(0, view.rows, start, count)

    parts = {name: cut(view) for name, view in op.operands().items() if name != "table"}
    return replace(op, tile=cut(op.tile), **parts)  # type: ignore[arg-type]


def _configure(op: Map[View], *, copy_table: bool) -> Configure:
    command = Configure(**vars(op.arithmetic))
    # The sum that this offset goes into wraps, so the offset may too.
    command.first_offset = (command.first_offset + flip(op.first.type) + 2**31) % 2**32 - 2**31
    if op.second:
        command.second_offset += flip(op.second.type)
    if op.bias:
        command.add_bias, command.biases, command.columns = True, op.bias.offset, op.bias.columns
    if op.multipliers and op.shifts:
        command.scale_by_column, command.columns = True, op.multipliers.columns
        command.multipliers, command.shifts = op.multipliers.offset, op.shifts.offset
    if op.table:
        command.look_up, command.copy_table, command.table = True, copy_table, op.table.offset
    elif not op.unit:
        low, high = op.tile.type.limits
        stored_less = flip(op.tile.type) if isinstance(op.tile.space, MemorySpace) else 0
        command.output_offset -= stored_less
        command.low = min(max(command.low, low), high) - stored_less
        command.high = min(max(command.high, low), high) - stored_less
    return command


def _vector(op: Map[View], config: Config) -> Vector:
    result, first, (taps, stride, dilation) = op.tile, op.first, op.window
    command = Vector(columns=first.columns)
    if op.unit:
        command = Custom(columns=first.columns, unit=_unit_number(op, config))
    command.rows, command.planes = result.rows, result.planes
    command.offset, command.width = result.offset, _WIDTHS[result.type.nbytes]
    command.row_stride, command.plane_stride = result.pitch, result.plane_pitch
    if isinstance(result.space, MemorySpace):
        command.to_scratchpad, command.target = True, SCRATCHPADS[result.space]
    else:
        command.slot = result.space

    if first.space is MemorySpace.ACCUMULATOR:
        command.from_accumulators, command.accumulator = True, first.offset
        command.accumulator_tile_stride = first.pitch
        command.accumulator_plane_stride = first.plane_pitch
    else:
        planes, rows = op.window.output_size((first.planes, first.rows))
        command.first, command.first_width = first.offset, _WIDTHS[first.type.nbytes]
        command.first_row_stride = stride[1] * first.pitch * (rows > 1)
        command.first_plane_stride = stride[0] * first.plane_pitch * (planes > 1)
        command.taps_y, command.taps_x = taps
        command.tap_y_stride = dilation[0] * first.plane_pitch * (taps[0] > 1)
        command.tap_x_stride = dilation[1] * first.pitch * (taps[1] > 1)
    if second := op.second:
        command.has_second = True
        command.second, command.second_width = second.offset, _WIDTHS[second.type.nbytes]
        command.second_row_stride = second.pitch * (second.rows > 1)
        command.second_plane_stride = second.plane_pitch * (second.planes > 1)
    return command


def require_unit(unit: UnitSpec, config: Config) -> None:
    """Refuse a custom unit that the device lacks."""
    if unit not in config.units:
        names = [other.name for other in config.units]
        has = f"has only {', '.join(names)}" if names else "has no custom units"
        if unit.name in names:
            has = "was built with another version of it"
        raise CompileError(
            f"this needs the custom unit {unit.name}, and the device {has}; "
            "open the device with it in units=[...], or build it with --unit"
        )


def _unit_number(op: Map[View], config: Config) -> int:
    assert op.unit is not None
    require_unit(op.unit, config)
    if op.tile.type is Type.UINT8 and isinstance(op.tile.space, MemorySpace):
        raise CompileError(f"{op.unit.name}'s results can be stored as u8, but used only as i16")
    return config.units.index(op.unit)
