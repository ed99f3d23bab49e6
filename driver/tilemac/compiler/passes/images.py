"""What images add to allocation and to selection: padding, fills, kernel loops, transposes."""

from dataclasses import replace

from tilemac_spec import commands
from tilemac_spec.config import Config

from ...errors import CompileError
from ..tile.ir import Dot, Fill, Load, MemorySpace, Tile, View
from ..tile.layout import SCRATCHPADS, flip


def borders(op: Load[Tile], place: View) -> tuple[list[Fill[View]], View]:
    """The fills that pad a load's tile, and the part of its place that they leave."""
    (top, bottom), (left, right) = op.padding
    source, middle = op.source, _planes(place, top, op.source.planes)
    parts = (
        _planes(place, 0, top),
        _planes(place, top + source.planes, bottom),
        middle.part(0, left, 0, place.columns),
        middle.part(left + source.rows, right, 0, place.columns),
    )
    fills = [Fill(part, op.value) for part in parts if part.planes and part.rows]
    return fills, middle.part(left, source.rows, 0, place.columns)


def _planes(view: View, first: int, count: int) -> View:
    return view._replace(offset=view.offset + first * view.plane_pitch, planes=count)


def select_fill(op: Fill[View]) -> commands.Fill:
    """The command of a fill."""
    place = op.tile
    assert isinstance(place.space, MemorySpace)
    length = place.columns * place.type.nbytes
    gaps = place.rows > 1 and place.pitch != length
    return commands.Fill(
        target=SCRATCHPADS[place.space],
        local=place.offset,
        length=length if gaps else place.rows * length,
        rows=place.rows if gaps else 1,
        local_row_stride=place.pitch * gaps,
        planes=place.planes,
        local_plane_stride=place.plane_pitch,
        value=op.value - flip(place.type),
    )


def set_transposing(load: commands.Load, op: Load[View], config: Config) -> commands.Load:
    """Make a load's command put each of its rows down a column."""
    nbytes = op.source.type.nbytes
    stride = op.tile.pitch if op.tile.rows > 1 else config.transposed_stride(1, nbytes)
    if (stride - nbytes) % config.bus_bytes:
        raise CompileError(f"a transposing load writes neighbouring rows, unlike {op.tile}")
    load.element_width = commands.Width(nbytes.bit_length() - 1)
    load.local_row_stride, load.local_element_stride = nbytes, stride
    return load


def set_kernel_loops(matmul: commands.Matmul, op: Dot[View], config: Config) -> commands.Matmul:
    """Make a dot's command slide its window."""
    if op.depthwise:
        return _set_depthwise(matmul, op, config)
    a, b, ((height, width), _, dilation) = op.a, op.b, op.window
    if dilation[1] == 1 and a.pitch == a.columns:
        # The kernel's width is one run of bytes, so few channels still fill the array's rows.
        matmul.depth *= width
    elif width > 1:
        matmul.taps_x = width
        matmul.activation_tap_x_stride = dilation[1] * a.pitch
        matmul.weight_tap_x_stride = a.columns * b.pitch
    if height > 1:
        matmul.taps_y = height
        matmul.activation_tap_y_stride = dilation[0] * a.plane_pitch
        matmul.weight_tap_y_stride = width * a.columns * b.pitch
    return matmul


def has_depthwise_mode(config: Config) -> bool:
    """Whether it serves all the array's columns: a vector has only `rows` channels."""
    return config.depthwise and config.rows >= config.cols


def by_planes(matmul: commands.Matmul, op: Dot[View]) -> list[commands.Matmul]:
    """For a dot that pairs planes, the tile loop walks those. Each array's width is a command."""
    return [
        replace(
            matmul,
            weight=matmul.weight + tile * matmul.weight_tile_stride,
            accumulator=matmul.accumulator + tile * matmul.accumulator_tile_stride,
            lines=1,
            activation_line_stride=0,
            tiles=op.b.planes,
            activation_tile_stride=op.a.plane_pitch if op.a.planes > 1 else 0,
            weight_tile_stride=op.b.plane_pitch,
            accumulator_tile_stride=op.tile.plane_pitch,
        )
        for tile in range(matmul.tiles)
    ]


def _set_depthwise(matmul: commands.Matmul, op: Dot[View], config: Config) -> commands.Matmul:
    sums = op.tile
    if not has_depthwise_mode(config) or op.b.rows > config.rows:
        raise CompileError(
            f"this depthwise dot needs a device with Config(depthwise=True), and with at least "
            f"{op.b.rows} rows and no more cols than rows"
        )
    if sums.planes > 1 and sums.plane_pitch < sums.rows:
        raise CompileError(f"the planes of a dot's sums cannot overlap, as in {sums}")
    matmul.depthwise, matmul.depth, matmul.activation_tile_stride = True, op.b.rows, config.cols
    matmul.lead_lines, matmul.lead_points = (taps - 1 for taps in op.window.taps)
    matmul.accumulator_gap = (sums.plane_pitch - sums.rows) * (sums.planes > 1)
    return matmul
