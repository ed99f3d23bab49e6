"""The tile IR and its passes, on kernels that `compile_matmul` would not write."""

import numpy as np
import pytest

from tilemac.compiler.passes.allocate import allocate
from tilemac.compiler.passes.lower import lower
from tilemac.compiler.passes.peel import peel
from tilemac.compiler.passes.tokens import place_tokens
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Dot, Load, Store, Type, View
from tilemac.compiler.tile.printer import listing
from tilemac.errors import CompileError
from tilemac_spec import commands
from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import PRESETS

from .on_model import run

TINY, DEFAULT = PRESETS["tiny"], PRESETS["default"]


def int8(slot, rows, columns, offset=0):
    return View(slot, offset, rows, columns, columns, Type.INT8)


def int32(slot, rows, columns, offset=0):
    return View(slot, offset, rows, columns, 4 * columns, Type.INT32)


def one_product(m, n, k):
    kernel = Kernel()
    sums = kernel.dot(kernel.load(int8(0, m, k)), kernel.load(int8(1, k, n)))
    kernel.store(int32(2, m, n), sums, bias=kernel.load(int32(3, 1, n)))
    return kernel


def execute(kernel, config, *arrays):
    buffers = [array.reshape(-1).view(np.uint8) for array in arrays]
    outcome = run(lower(kernel, config).commands, config, buffers)
    assert (outcome.faults, outcome.races) == ([], [])


def noise(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


def test_a_kernel_prints_before_and_after_allocation():
    kernel = one_product(2, 3, 5)
    assert str(kernel).splitlines() == [
        "%0 = load slot0[0, 2x5xi8, pitch 5]",
        "%1 = load slot1[0, 5x3xi8, pitch 3]",
        "%2 = dot %0, %1",
        "%3 = load slot3[0, 1x3xi32, pitch 12]",
        "store slot2[0, 2x3xi32, pitch 12], %2 + %3",
    ]
    assert listing(allocate(kernel.ops, TINY)).splitlines()[2] == (
        "accumulators[0, 2x3xi32, pitch 2] = "
        "dot activations[0, 2x5xi8, pitch 5], weights[0, 5x3xi8, pitch 3]"
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_one_kernel_runs_on_every_preset(preset):
    a, b, bias = noise(37, 50), noise(50, 11), noise(11).astype("<i4")
    c = np.zeros((37, 11), "<i4")
    execute(one_product(37, 11, 50), PRESETS[preset], a, b, c, bias)
    np.testing.assert_array_equal(c, a.astype(int) @ b + bias)


def test_a_ring_steps_over_a_tile_that_is_still_needed():
    a, b, c = noise(9, 30, 32), noise(32, 4), np.zeros((30, 4), "<i4")
    kernel = Kernel()
    kept, weights = kernel.load(int8(0, 30, 32)), kernel.load(int8(1, 32, 4))
    sums = None
    for index in range(1, 9):
        sums = kernel.dot(kernel.load(int8(0, 30, 32, offset=960 * index)), weights, into=sums)
    kernel.store(int32(2, 30, 4), kernel.dot(kept, weights, into=sums))
    execute(kernel, TINY, a, b, c)
    np.testing.assert_array_equal(c, a.sum(axis=0) @ b)


def test_two_large_tiles_of_unequal_size_keep_out_of_each_others_way():
    kernel = Kernel()
    weights = kernel.load(int8(1, 32, 4))
    for index, rows in enumerate([54, 54, 52] * 3):
        kernel.dot(kernel.load(int8(0, rows, 32, offset=index)), weights)
    places = [op.a.offset for op in allocate(kernel.ops, TINY) if isinstance(op, Dot)]
    assert places == ([0, 54 * 32] * 5)[:9]


def test_a_tile_that_is_loaded_again_lives_until_its_new_last_use():
    a, b, c = noise(9, 30, 32), noise(32, 4), np.zeros((30, 4), "<i4")
    kernel = Kernel()
    weights = kernel.load(int8(1, 32, 4))
    sums = kernel.dot(kernel.load(int8(0, 30, 32)), weights)
    again = kernel.load(int8(0, 30, 32))
    for index in range(1, 9):
        sums = kernel.dot(kernel.load(int8(0, 30, 32, offset=960 * index)), weights, into=sums)
    kernel.store(int32(2, 30, 4), kernel.dot(again, weights, into=sums))
    execute(kernel, TINY, a, b, c)
    np.testing.assert_array_equal(c, (a.sum(axis=0) + a[0]) @ b)


@pytest.mark.parametrize("spare", range(6))
def test_a_ragged_tile_at_the_end_of_a_ring_has_room_for_its_last_vector(spare):
    """The array reads 4 bytes of the tile of 1, which comes `spare` bytes before the end."""
    kernel, before = Kernel(), TINY.activation_kib * 1024 - spare
    # Rows of 5 bytes reach 8, so the first tile takes 5 * rows + 3. The rest are whole vectors.
    rows = next(rows for rows in range(1, 5) if (before - 5 * rows - 3) % 4 == 0)
    shapes = [(rows, 5), (1, 2048), (1, before - 5 * rows - 3 - 2048), (1, 1)]
    for index, (m, k) in enumerate(shapes):
        sums = kernel.dot(kernel.load(int8(0, m, k, offset=index)), kernel.load(int8(1, k, 1)))
        kernel.store(int32(2, m, 1), sums)
    last = [op for op in allocate(kernel.ops, TINY) if isinstance(op, Dot)][-1]
    assert last.a.offset == (before if spare >= TINY.rows else 0)


def test_a_store_guards_every_byte_of_its_bias():
    store = commands.Store(slot=0, accumulator=0, columns=8, add_bias=True, bias=0)
    refills = [commands.Fill(target=Scratchpad.PARAMETER, local=at, length=1) for at in (32, 31)]
    place_tokens([store, *refills], TINY)
    assert [fill.wait for fill in refills] == [commands.NOBODY, commands.Unit.STORE]


def test_a_token_that_two_others_imply_is_not_sent():
    """The matmul follows both fills, so a store that follows the matmul has its bias too."""
    targets = Scratchpad.PARAMETER, Scratchpad.WEIGHT
    fills = [commands.Fill(target=target, local=0, length=4) for target in targets]
    matmul = commands.Matmul(
        activation=0, weight=0, accumulator=0, weight_row_stride=4, points=1, depth=1
    )
    store = commands.Store(slot=0, accumulator=0, columns=1, add_bias=True, bias=0)
    place_tokens([*fills, matmul, store], TINY)
    assert (matmul.wait, store.wait) == (commands.Unit.LOAD, commands.Unit.MATRIX)


def test_one_tile_can_be_both_operands():
    a, c = noise(6, 6), np.zeros((6, 6), "<i4")
    kernel = Kernel()
    tile = kernel.load(int8(0, 6, 6))
    kernel.store(int32(1, 6, 6), kernel.dot(tile, tile))
    execute(kernel, TINY, a, c)
    np.testing.assert_array_equal(c, a.astype(int) @ a)


def test_a_load_sees_what_the_kernel_stored():
    a, b, total = noise(1, 8), noise(8, 4), np.zeros((1, 4), "<i4")
    kernel = Kernel()
    for _ in range(3):
        sums = kernel.dot(kernel.load(int8(0, 1, 8)), kernel.load(int8(1, 8, 4)))
        kernel.store(int32(2, 1, 4), sums, bias=kernel.load(int32(2, 1, 4)))
    execute(kernel, TINY, a, b, total)
    np.testing.assert_array_equal(total, 3 * a.astype(int) @ b)


def test_a_peeled_program_starts_and_ends_small_and_moves_no_more_bytes():
    ops = peel(allocate(one_product(128, 64, 256).ops, DEFAULT), DEFAULT)
    dots, stores = ([op for op in ops if isinstance(op, kind)] for kind in (Dot, Store))
    assert dots[0].a.columns == DEFAULT.rows
    assert [store.tile.rows for store in stores] == [64, 32, 16, 16]
    sources = [op.source for op in ops if isinstance(op, Load)]
    assert sum(view.rows * view.columns for view in sources) == (128 + 64) * 256 + 64


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((8, 4, 600), "4800 bytes does not fit the activations, which have 4096"),
        ((1, 64, 100), "6400 bytes does not fit the weights"),
        ((65, 8, 4), "130 rows does not fit the accumulators, which have 128"),
    ],
)
def test_a_tile_that_is_too_large_says_what_would_fit(shape, message):
    with pytest.raises(CompileError, match=message):
        lower(one_product(*shape), TINY)


def test_ill_typed_operations_are_refused():
    kernel = Kernel()
    a, wide = kernel.load(int8(0, 2, 2)), kernel.load(int32(1, 2, 2))
    sums = kernel.dot(a, a)
    for build, message in [
        (lambda: kernel.dot(a, wide), "8-bit tiles, not i8 and i32"),
        (lambda: kernel.dot(a, kernel.load(int8(0, 3, 2))), "2x2xi8 tile by a 3x2xi8"),
        (lambda: kernel.dot(a, a, into=wide), "result of a dot, not of a load"),
        (lambda: kernel.store(int32(2, 2, 3), sums), "2x2xi32 where 2x3xi32 is needed"),
        (lambda: kernel.store(int8(2, 2, 2), sums), "writes i32, not i8"),
        (lambda: kernel.store(int32(2, 2, 2), sums, bias=wide), "must be 1x2xi32"),
    ]:
        with pytest.raises(CompileError, match=message):
            build()
