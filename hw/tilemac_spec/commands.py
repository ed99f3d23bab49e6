"""The command set: what the engine's three units can be told. `vector` and `floats` add to it.

Fields are packed in the order declared, from the least significant bit of a little-endian
64-byte record whose first byte is the opcode. Bits after the last field must be zero. A new field
goes at the end and means "as before" when zero, so old command buffers keep their meaning.
"""

import enum
from dataclasses import MISSING, dataclass, field
from typing import Any, ClassVar

from .config import Config
from .formats import Format

COMMAND_BYTES = 64
OPCODE_BITS = 8
#: A submission holds from 1 to 2**INDEX_BITS - 1 commands.
INDEX_BITS = 20
#: A submission's bindings are one 64-byte record: the 32-bit base address of each slot.
SLOTS = 16


class Unit(enum.IntFlag):
    """The units that run at the same time. A set of them says where tokens come from or go."""

    LOAD = 1
    MATRIX = 2
    STORE = 4


NOBODY = Unit(0)


class Scratchpad(enum.IntEnum):
    """The on-chip memories that hold operands. Each is addressed by the byte, from 0."""

    ACTIVATION = 0
    WEIGHT = 1
    PARAMETER = 2

    def size(self, config: Config) -> int:
        """This scratchpad's bytes."""
        return 1024 * (config.activation_kib, config.weight_kib, config.parameter_kib)[self]


class Width(enum.IntEnum):
    """The size of a little-endian element. It is read as signed, and written as its low bytes."""

    BYTE = 0
    HALF = 1
    WORD = 2

    @property
    def nbytes(self) -> int:
        """Bytes in one element."""
        return 1 << self


def _bits(width: int, doc: str, default: Any = MISSING, *, signed: bool = False) -> Any:
    metadata = {"width": width, "doc": doc, "signed": signed, "count": False}
    return field(default=default, metadata=metadata)


def _count(width: int, doc: str, default: Any = MISSING) -> Any:
    """A field that may not be zero."""
    metadata = {"width": width, "doc": doc, "signed": False, "count": True}
    return field(default=default, metadata=metadata)


@dataclass(kw_only=True, slots=True)
class Command:
    """What all commands share: their dependency tokens.

    Each unit starts and finishes its own commands in order. Between units there is no order but
    what tokens give. Tokens are counted for each ordered pair of units, and a wait must be met by
    a signal from a command earlier in the buffer.
    """

    OPCODE: ClassVar[int]
    UNIT: ClassVar[Unit]

    wait: Unit = _bits(3, "Before starting, take a token from each of these other units.", NOBODY)
    signal: Unit = _bits(3, "On finishing, give a token to each of these other units.", NOBODY)

    def problem(self) -> str | None:
        """The rule between its fields that it breaks, if any."""
        return None


@dataclass(kw_only=True, slots=True)
class ScratchpadWrite(Command):
    """What LOAD and FILL share: planes of rows of bytes in a scratchpad."""

    UNIT = Unit.LOAD

    target: Scratchpad = _bits(2, "The scratchpad to write.")
    local: int = _bits(24, "Scratchpad address of the first byte.")
    length: int = _count(24, "Bytes in a row.")
    rows: int = _count(16, "Rows in a plane.", 1)
    local_row_stride: int = _bits(24, "Scratchpad bytes from one row to the next.", 0)
    planes: int = _count(16, "Planes.", 1)
    local_plane_stride: int = _bits(24, "Scratchpad bytes from one plane to the next.", 0)


@dataclass(kw_only=True, slots=True)
class Load(ScratchpadWrite):
    """Copy bytes from memory to a scratchpad, at any alignment on either side.

    Memory addresses wrap at 2**32, so a stride can step backwards.

    With a `local_element_stride` it is a transposing load, which needs `Config.transpose`. Each
    row is whole elements of `element_width`, and those land that far apart. To transpose, make
    `local_row_stride` the size of an element. The element stride must be that size plus a multiple
    of the bus's bytes, which puts the bytes of a beat in different RAMs. With no element stride,
    `element_width` must be BYTE.
    """

    OPCODE = 0x01

    slot: int = _bits(4, "The buffer to read.")
    flip: bool = _bits(1, "Invert each byte's top bit, which turns uint8 x into x - 128.", False)
    offset: int = _bits(32, "Offset of the first byte from the slot's base.", 0)
    row_stride: int = _bits(32, "Memory bytes from one row to the next.", 0)
    plane_stride: int = _bits(32, "Memory bytes from one plane to the next.", 0)
    element_width: Width = _bits(2, "The size of an element, in a transposing load.", Width.BYTE)
    local_element_stride: int = _bits(24, "Scratchpad bytes from one element to the next.", 0)

    def problem(self) -> str | None:
        """The rule between its fields that it breaks, if any."""
        if self.element_width and not self.local_element_stride:
            return "Load.element_width needs a local_element_stride"
        if self.length % (nbytes := 1 << self.element_width):
            return f"Load.length must be whole elements of {nbytes} bytes, not {self.length}"
        return None


@dataclass(kw_only=True, slots=True)
class Fill(ScratchpadWrite):
    """Set scratchpad bytes to one value, as for the padding of a convolution."""

    OPCODE = 0x02

    value: int = _bits(8, "The byte to write.", 0, signed=True)


@dataclass(kw_only=True, slots=True)
class Matmul(Command):
    """Multiply activations by weights, and add the products to the accumulators.

    Four outer loops (tile, tap_y, tap_x, step) each pick a tile of weights; two inner loops
    (line, point) pass activations through it, one accumulator row a cycle. A plain matrix product
    uses only `tiles`, `depth` and `points`. With R and C the array's rows and columns, and
    arithmetic that wraps at 32 bits:

        for tile, tap_y, tap_x, step, line, point:      # step counts to ceil(depth / R)
            a = activation + step * R + (each other counter times its activation stride)
            w = weight + (each of the four outer counters times its weight stride)
            row = accumulator + tile * accumulator_tile_stride + line * points + point
            if not accumulate and tap_y == tap_x == step == 0:
                accumulators[row, :] = 0
            for r in range(min(R, depth - step * R)):
                accumulators[row, :] += (activations[a + r] - activation_zero) * (
                    weights[w + r * weight_row_stride :][:C] - weight_zero)

    The R bytes at each `a`, and the C bytes of each weight row used, must lie in their scratchpad.

    The other formats change the depth of a step, and the stored rows at `w`, which are still
    `weight_row_stride` apart. Each step moves `a` on by the bytes of its whole vector:

        format  step   vector     stored rows
        BF16    R / 2  R bytes    one for each r, of C little-endian bfloat16
        INT4    R      R bytes    one for each two r: signed nibbles, the even r in the low one
        SPARSE  2 R    2 R bytes  five for each eight r: one of positions, then four of weights

    For SPARSE, bits 2j + 1 and 2j of a column's positions place its weight j among the first four
    r if j is 0 or 1, and among the last four if not. Each of the four gives a product, unless its
    place is past `depth`. All five rows are used if `depth` reaches any of the eight.

    BF16 ignores the zero points, and adds each step's sum to accumulators that hold float32.

    With `depthwise`, which needs `Config.depthwise` and INT8, each column is a FIR filter of its
    own byte of the vectors: its rows hold the last R of them, so one activation meets many taps.
    `depth` is at most R. Each pass starts `lead_lines` early and each line `lead_points` early,
    and those vectors only fill the rows:

        for tile, tap_y, tap_x:
            past = R vectors of zeros
            for line in range(-lead_lines, lines), point in range(-lead_points, points):
                a = as above, with line + lead_lines and point + lead_points as the counters
                past = [activations[a:][:R] - activation_zero, *past]
                if line >= 0 and point >= 0:
                    row = as above, plus line * accumulator_gap; it is cleared as above
                    for r in range(depth), c in range(min(R, C)):
                        accumulators[row, c] += past[r][c] * (
                            weights[w + r * weight_row_stride + c] - weight_zero)

    So the weight of the tap y lines above a window's last and x points before it goes in row
    y * (lead_points + points) + x. Without `depthwise`, the three fields after it must be zero.
    """

    OPCODE = 0x03
    UNIT = Unit.MATRIX

    accumulate: bool = _bits(1, "Add to the accumulators' present values.", False)
    activation: int = _bits(24, "Scratchpad address of the first activation.")
    weight: int = _bits(24, "Scratchpad address of the first weight.")
    accumulator: int = _bits(16, "The first accumulator row.")
    activation_zero: int = _bits(8, "Subtracted from each activation.", 0, signed=True)
    weight_zero: int = _bits(8, "Subtracted from each weight.", 0, signed=True)
    weight_row_stride: int = _bits(24, "Bytes from one row of a weight tile to the next.")
    points: int = _count(16, "Activation vectors in a line: M, or a convolution's output width.")
    activation_point_stride: int = _bits(24, "Activation bytes from one point to the next.", 0)
    lines: int = _count(16, "Lines: a convolution's output height.", 1)
    activation_line_stride: int = _bits(24, "Activation bytes from one line to the next.", 0)
    depth: int = _count(16, "Contiguous activations in one tap: K, or width x channels.")
    weight_step_stride: int = _bits(24, "Weight bytes from one step of R rows to the next.", 0)
    taps_x: int = _count(8, "Taps across a window whose columns are not contiguous.", 1)
    activation_tap_x_stride: int = _bits(24, "Activation bytes from one such tap to the next.", 0)
    weight_tap_x_stride: int = _bits(24, "Weight bytes from one such tap to the next.", 0)
    taps_y: int = _count(8, "Taps down a window.", 1)
    activation_tap_y_stride: int = _bits(24, "Activation bytes from one such tap to the next.", 0)
    weight_tap_y_stride: int = _bits(24, "Weight bytes from one such tap to the next.", 0)
    tiles: int = _count(16, "Tiles of C output columns.", 1)
    activation_tile_stride: int = _bits(24, "Activation bytes between tiles, for groups.", 0)
    weight_tile_stride: int = _bits(24, "Weight bytes from one tile to the next.", 0)
    accumulator_tile_stride: int = _bits(16, "Accumulator rows from one tile to the next.", 0)
    format: Format = _bits(2, "The operands' format, which the device must have.", Format.INT8)
    depthwise: bool = _bits(1, "Each column filters its own byte of the vectors.", False)
    lead_points: int = _bits(6, "Vectors before each line's first point: kernel width - 1.", 0)
    lead_lines: int = _bits(6, "Lines of vectors before the first line: kernel height - 1.", 0)
    accumulator_gap: int = _bits(16, "Accumulator rows left out after each line.", 0)

    def problem(self) -> str | None:
        """The rule between its fields that it breaks, if any."""
        if self.depthwise and self.format:
            return f"a depthwise Matmul takes INT8, not {Format(self.format).name}"
        if not self.depthwise and (self.lead_points or self.lead_lines or self.accumulator_gap):
            return "Matmul.lead_points, lead_lines and accumulator_gap need depthwise"
        return None

    @property
    def pass_shape(self) -> tuple[int, int]:
        """The lines of one pass and the vectors in each, with those that only lead in."""
        return self.lead_lines + self.lines, self.lead_points + self.points


@dataclass(kw_only=True, slots=True)
class Store(Command):
    """Write accumulators to memory as little-endian int32, at any alignment.

    With C the array's columns, and arithmetic that wraps at 32 bits:

        for plane, row, column:
            source = (accumulator + plane * accumulator_plane_stride + row
                      + column // C * accumulator_tile_stride)
            value = accumulators[source, column % C]
            if add_bias:
                value += the int32 at parameters[bias + 4 * column]
            memory[base + offset + plane * plane_stride + row * row_stride + 4 * column] = value

    It finishes when the memory has answered its last write.
    """

    OPCODE = 0x04
    UNIT = Unit.STORE

    slot: int = _bits(4, "The buffer to write.")
    add_bias: bool = _bits(1, "Add a bias to each column.", False)
    offset: int = _bits(32, "Offset of the first byte from the slot's base.", 0)
    accumulator: int = _bits(16, "The first accumulator row.")
    columns: int = _count(16, "Values in a row of memory.")
    accumulator_tile_stride: int = _bits(16, "Accumulator rows from C columns to the next C.", 0)
    rows: int = _count(16, "Rows in a plane.", 1)
    row_stride: int = _bits(32, "Memory bytes from one row to the next.", 0)
    planes: int = _count(16, "Planes.", 1)
    plane_stride: int = _bits(32, "Memory bytes from one plane to the next.", 0)
    accumulator_plane_stride: int = _bits(16, "Accumulator rows from one plane to the next.", 0)
    bias: int = _bits(24, "Address of the first column's bias in the parameter scratchpad.", 0)
