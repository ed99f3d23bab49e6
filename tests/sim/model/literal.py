"""The command set's pseudocode, loop for loop, to check the model's vectorised form against."""

import math
from fractions import Fraction
from itertools import product

import numpy as np

from tilemac.transport.units import function_of
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad
from tilemac_spec.vector import Combine, Configure, Custom, Rounding, Vector


def wrap(value, bits=32, signed=True):
    value %= 2**bits
    return value - 2**bits if signed and value >= 2 ** (bits - 1) else value


def rounded(exact, rounding):
    if rounding is Rounding.HALF_EVEN:
        return round(exact)
    if rounding is Rounding.HALF_AWAY and exact < 0:
        return -rounded(-exact, rounding)
    return math.floor(exact if rounding is Rounding.FLOOR else exact + Fraction(1, 2))


def scale(value, multiplier, shift, rounding, early):
    first = min(early, shift)
    p = rounded(Fraction(value * multiplier, 2**first), Rounding.HALF_UP)
    p = rounded(Fraction(p, 2 ** (shift - first)), rounding)
    return min(max(p, -(2**31)), 2**31 - 1)


class Literal:
    """Runs valid commands, and notes each (space, address) that they read or write."""

    def __init__(self, config, memory, bases):
        self.config, self.bases = config, bases
        self.spaces = {Space.of(kind): np.zeros(kind.size(config), np.int8) for kind in Scratchpad}
        self.spaces[Space.MEMORY] = memory.array.view(np.int8).copy()
        self.spaces[Space.ACCUMULATORS] = np.zeros((config.accumulator_rows, config.cols), np.int32)
        self.biases, self.multipliers, self.shifts = ([0] * config.vector_columns for _ in range(3))
        self.table, self.settings = [0] * 256, None

    def run(self, command):
        """Returns the sets read and written."""
        self._read, self._written = set(), set()
        runners = {Load: self._load, Fill: self._load, Matmul: self._matmul}
        runners |= {Configure: self._configure, Vector: self._vector, Custom: self._vector}
        runners.get(type(command), self._store)(command)
        return self._read, self._written

    def _get(self, space, address, length):
        self._read.update((space, address + i) for i in range(length))
        return self.spaces[space][address : address + length]

    def _put(self, space, address, values):
        self._written.update((space, address + i) for i in range(len(values)))
        self.spaces[space][address : address + len(values)] = values

    def _address(self, c, plane, row):
        return (self.bases[c.slot] + c.offset + plane * c.plane_stride + row * c.row_stride) % 2**32

    def _load(self, c):
        for plane, row in product(range(c.planes), range(c.rows)):
            if isinstance(c, Fill):
                values = [c.value] * c.length
            else:
                values = self._get(Space.MEMORY, self._address(c, plane, row), c.length)
                if c.flip:
                    values = values.view(np.uint8).astype(int) - 128
            local = c.local + plane * c.local_plane_stride + row * c.local_row_stride
            if stride := getattr(c, "local_element_stride", 0):
                for n, element in enumerate(values.reshape(-1, c.element_width.nbytes)):
                    self._put(Space.of(c.target), local + n * stride, element)
            else:
                self._put(Space.of(c.target), local, values)

    def _depthwise(self, c):
        rows, cols = self.config.rows, self.config.cols
        for tile, y, x in product(range(c.tiles), range(c.taps_y), range(c.taps_x)):
            w = c.weight + tile * c.weight_tile_stride
            w += y * c.weight_tap_y_stride + x * c.weight_tap_x_stride
            past = [np.zeros(min(rows, cols), int)] * rows
            scan = range(-c.lead_lines, c.lines), range(-c.lead_points, c.points)
            for line, point in product(*scan):
                a = c.activation + tile * c.activation_tile_stride
                a += y * c.activation_tap_y_stride + x * c.activation_tap_x_stride
                a += (line + c.lead_lines) * c.activation_line_stride
                a += (point + c.lead_points) * c.activation_point_stride
                vector = self._get(Space.ACTIVATION, a, min(rows, cols)).astype(int)
                past = [vector - c.activation_zero, *past]
                if line < 0 or point < 0:
                    continue
                row = c.accumulator + tile * c.accumulator_tile_stride + line * c.points + point
                row += line * c.accumulator_gap
                total = self.spaces[Space.ACCUMULATORS][row].astype(np.int64)
                if not c.accumulate and y == x == 0:
                    total[:] = 0
                for r in range(c.depth):
                    weights = self._get(Space.WEIGHT, w + r * c.weight_row_stride, cols).astype(int)
                    total[:rows] += past[r] * (weights[:rows] - c.weight_zero)
                self._put(Space.ACCUMULATORS, row, [total.astype(np.int32)])

    def _matmul(self, c):
        if c.depthwise:
            self._depthwise(c)
            return
        rows, cols = self.config.rows, self.config.cols
        counts = c.tiles, c.taps_y, c.taps_x, -(-c.depth // rows), c.lines, c.points
        for tile, y, x, step, line, point in product(*map(range, counts)):
            a = c.activation + step * rows + tile * c.activation_tile_stride
            a += y * c.activation_tap_y_stride + x * c.activation_tap_x_stride
            a += line * c.activation_line_stride + point * c.activation_point_stride
            w = c.weight + tile * c.weight_tile_stride + step * c.weight_step_stride
            w += y * c.weight_tap_y_stride + x * c.weight_tap_x_stride
            row = c.accumulator + tile * c.accumulator_tile_stride + line * c.points + point
            total = self.spaces[Space.ACCUMULATORS][row].astype(np.int64)
            if not c.accumulate and y == x == step == 0:
                total[:] = 0
            for r in range(min(rows, c.depth - step * rows)):
                activation = int(self._get(Space.ACTIVATION, a + r, 1)[0]) - c.activation_zero
                weights = self._get(Space.WEIGHT, w + r * c.weight_row_stride, cols).astype(int)
                total += activation * (weights - c.weight_zero)
            self._put(Space.ACCUMULATORS, row, [total.astype(np.int32)])

    def _store(self, c):
        cols = self.config.cols
        for plane, row, column in product(range(c.planes), range(c.rows), range(c.columns)):
            source = c.accumulator + plane * c.accumulator_plane_stride + row
            source += column // cols * c.accumulator_tile_stride
            value = int(self._get(Space.ACCUMULATORS, source, 1)[0, column % cols])
            if c.add_bias:
                value += int(self._get(Space.PARAMETER, c.bias + 4 * column, 4).view("<i4")[0])
            data = np.frombuffer((value % 2**32).to_bytes(4, "little"), np.int8)
            self._put(Space.MEMORY, self._address(c, plane, row) + 4 * column, data)

    def _parameter(self, address, index, nbytes):
        data = self._get(Space.PARAMETER, address + index * nbytes, nbytes)
        return int.from_bytes(data.tobytes(), "little", signed=True)

    def _configure(self, c):
        self.settings = c
        for column in range(c.columns):
            place = column % self.config.vector_columns
            if c.add_bias:
                self.biases[place] = self._parameter(c.biases, column, 4)
            if c.scale_by_column:
                self.multipliers[place] = self._parameter(c.multipliers, column, 4)
                self.shifts[place] = self._parameter(c.shifts, column, 4) % 64
        if c.copy_table:
            self.table = [self._parameter(c.table, index, 1) for index in range(256)]

    def _vector(self, c):
        for plane, row in product(range(c.planes), range(c.rows)):
            results = [self._result(c, plane, row, column) for column in range(c.columns)]
            if isinstance(c, Custom):
                results = _through(self.config.units[c.unit], results)
            size = c.width.nbytes
            data = b"".join((y % 256**size).to_bytes(size, "little") for y in results)
            if c.to_scratchpad:
                at = c.offset + plane * c.plane_stride + row * c.row_stride
                where = Space.of(c.target), at % 2**32
            else:
                where = Space.MEMORY, self._address(c, plane, row)
            self._put(*where, np.frombuffer(data, np.int8))

    def _taps(self, c, plane, row, column):
        if c.from_accumulators:
            source = c.accumulator + plane * c.accumulator_plane_stride + row
            source += column // self.config.cols * c.accumulator_tile_stride
            return [int(self._get(Space.ACCUMULATORS, source, 1)[0, column % self.config.cols])]
        at, size = c.first + plane * c.first_plane_stride, c.first_width.nbytes
        at += row * c.first_row_stride
        return [
            self._parameter(at + y * c.tap_y_stride + x * c.tap_x_stride, column, size)
            for y, x in product(range(c.taps_y), range(c.taps_x))
        ]

    def _result(self, c, plane, row, column):
        s, place, terms = self.settings, column % self.config.vector_columns, []
        multiplier, shift = s.multiplier, s.shift
        if s.scale_by_column:
            multiplier, shift = self.multipliers[place], self.shifts[place]
        for x in self._taps(c, plane, row, column):
            value = wrap(x + s.first_offset + (self.biases[place] if s.add_bias else 0))
            terms.append(scale(value, multiplier, shift, s.rounding, s.early))
        if c.has_second:
            at = c.second + plane * c.second_plane_stride + row * c.second_row_stride
            x = wrap(self._parameter(at, column, c.second_width.nbytes) + s.second_offset)
            factor = value if s.combine is Combine.MULTIPLY else s.second_multiplier
            terms.append(scale(x, factor, s.second_shift, s.rounding, s.early))
        total = (wrap(sum(terms)), max(terms), min(terms), terms[-1])[s.combine]
        y = scale(total, s.output_multiplier, s.output_shift, s.output_rounding, s.output_early)
        y = min(max(y + s.output_offset, s.low), s.high)
        return self.table[y & 255] if s.look_up else y


def _through(unit, results):
    inputs, outputs = [wrap(y, unit.input_bits, unit.input_signed) for y in results], []
    for at in range(0, len(inputs), unit.inputs):
        outputs += function_of(unit)(np.array([inputs[at : at + unit.inputs]]))[0].tolist()
    return [wrap(y, unit.output_bits, unit.output_signed) for y in outputs]
