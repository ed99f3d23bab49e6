"""The command set's pseudocode, loop for loop, to check the model's vectorised form against."""

from itertools import product

import numpy as np

from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad


class Literal:
    """Runs valid commands, and notes each (space, address) that they read or write."""

    def __init__(self, config, memory, bases):
        self.config, self.bases = config, bases
        self.spaces = {Space.of(kind): np.zeros(kind.size(config), np.int8) for kind in Scratchpad}
        self.spaces[Space.MEMORY] = memory.array.view(np.int8).copy()
        self.spaces[Space.ACCUMULATORS] = np.zeros((config.accumulator_rows, config.cols), np.int32)

    def run(self, command):
        """Returns the sets read and written."""
        self._read, self._written = set(), set()
        runners = {Load: self._load, Fill: self._load, Matmul: self._matmul}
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
            self._put(Space.of(c.target), local, values)

    def _matmul(self, c):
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
