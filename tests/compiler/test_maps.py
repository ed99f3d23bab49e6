"""Vector operations through the passes, on the model, which also reports any race."""

import numpy as np
import pytest

from tests.compiler.on_model import run
from tilemac.compiler.passes.lower import lower
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type, View
from tilemac.compiler.tile.windows import Window
from tilemac.compiler.vector.arithmetic import Arithmetic
from tilemac.errors import CompileError
from tilemac_spec.commands import Load, Unit
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import decode_all

TINY = PRESETS["tiny"]
TYPES = {"int8": Type.INT8, "uint8": Type.UINT8, "int16": Type.INT16, "int32": Type.INT32}


class Bench:
    """A kernel with a buffer for each matrix that it is given."""

    def __init__(self):
        self.kernel, self.arrays = Kernel(), []

    def view(self, array):
        self.arrays.append(array)
        type = TYPES[array.dtype.name]
        return View(len(self.arrays) - 1, 0, *array.shape, array.strides[0], type)

    def load(self, array):
        return self.kernel.load(self.view(array))

    def result(self, tile):
        array = np.zeros((tile.rows, tile.columns), tile.type.name.lower())
        self.kernel.store(self.view(array), tile)
        return array

    def run(self):
        commands = lower(self.kernel, TINY).commands
        outcome = run(commands, TINY, [array.reshape(-1).view(np.uint8) for array in self.arrays])
        assert (outcome.faults, outcome.races) == ([], [])
        return decode_all(commands)


def test_more_columns_than_the_unit_holds_each_get_their_own_values(rng):
    bench, columns = Bench(), 2 * TINY.vector_columns + 3
    a, b = rng.integers(-9, 9, (3, 5), np.int8), rng.integers(-9, 9, (5, columns), np.int8)
    bias, multipliers, shifts = rng.integers(0, 5, (3, 1, columns), np.int32)
    sums = bench.kernel.dot(bench.load(a), bench.load(b))
    rows = {"bias": bias, "multipliers": multipliers << shifts, "shifts": shifts}
    rows = {name: bench.load(row) for name, row in rows.items()}
    y = bench.result(bench.kernel.map(sums, type=Type.INT16, **rows))
    bench.run()
    assert (y == (a.astype(int) @ b + bias) * multipliers).all()


def test_a_map_keeps_the_sums_as_they_were_when_it_was_made():
    bench = Bench()
    ones = bench.load(np.ones((2, 2), np.int8))
    sums = bench.kernel.dot(ones, ones)
    before = bench.kernel.map(sums, type=Type.INT8)
    bench.kernel.dot(ones, ones, into=sums)
    first, both = bench.result(before), bench.result(bench.kernel.map(sums, sums, type=Type.INT8))
    bench.run()
    assert (np.unique(first), np.unique(both)) == (2, 8)


@pytest.mark.parametrize("look_up", [False, True])
def test_a_uint8_result_is_the_same_in_memory_and_as_either_operand(rng, look_up):
    bench = Bench()
    x, table = rng.integers(-128, 128, (6, 6), np.int8), rng.integers(0, 256, (1, 256), np.uint8)
    tile = bench.kernel.map(
        bench.load(x),
        type=Type.UINT8,
        arithmetic=Arithmetic(multiplier=3),
        table=bench.load(table) if look_up else None,
    )
    y, square = bench.result(tile), bench.result(bench.kernel.dot(tile, tile))
    bench.run()
    expected = table[0, 3 * x.astype(int) & 255] if look_up else np.clip(3 * x.astype(int), 0, 255)
    assert (y == expected).all()
    assert (square == expected.astype(int) @ expected).all()


def test_a_load_waits_only_for_stores_to_its_own_bytes():
    bench, memory = Bench(), np.arange(80, dtype=np.int8).reshape(8, 10)
    rows = [bench.view(memory).part(0, 1, 0, 10)]
    rows += [rows[0]._replace(offset=10 * row) for row in range(1, 4)]
    for source, target in (0, 1), (2, 3), (1, 2):
        bench.kernel.store(rows[target], bench.kernel.load(rows[source]))
    waits = [command.wait for command in bench.run() if isinstance(command, Load)]
    assert waits == [0, 0, Unit.STORE]
    assert list(memory[:4, 0]) == [0, 0, 0, 20]


def test_tiles_kept_for_reuse_give_way_when_they_split_the_scratchpad():
    bench = Bench()
    small = [bench.view(np.full((1, 8), value, np.int8)) for value in (1, 2)]
    for view in small:
        bench.result(bench.kernel.load(view))
        bench.result(bench.load(np.zeros((1, 1500), np.int8)))
    kept = [bench.kernel.load(view) for view in small]
    large = bench.result(bench.load(np.ones((1, 3000), np.int8)))
    total = bench.result(bench.kernel.map(*kept, type=Type.INT8))
    bench.run()
    assert (np.unique(large), np.unique(total)) == (1, 3)


def test_ill_typed_maps_and_windows_are_refused():
    bench = Bench()
    kernel, tile = bench.kernel, bench.load(np.zeros((4, 4), np.int8))
    other, row = bench.load(np.zeros((3, 4), np.int8)), bench.load(np.zeros((1, 4), np.int32))
    for build, message in [
        (lambda: kernel.map(tile, other, type=Type.INT8), "a 4x4xi8 tile with a 3x4xi8"),
        (lambda: kernel.map(tile, type=Type.INT8, bias=other), "where 1x4xi32 is needed"),
        (lambda: kernel.map(tile, type=Type.INT8, shifts=row), "together"),
        (lambda: kernel.map(tile, type=Type.INT8, table=row), "where 1x256xi8 is needed"),
        (lambda: kernel.map(tile, type=Type.INT8, window=Window((1, 5))), "does not fit"),
        (lambda: kernel.dot(tile, tile, window=Window((1, 2))), "through 2 taps"),
        (lambda: kernel.dot(tile, tile, a_zero=128), "from -128 to 127, not 128"),
        (lambda: kernel.fill(1, 1, Type.INT32, 1), "from 0 to 0, not 1"),
        (lambda: kernel.fill(0, 1, Type.INT8, 1), "cannot be empty"),
    ]:
        with pytest.raises(CompileError, match=message):
            build()
