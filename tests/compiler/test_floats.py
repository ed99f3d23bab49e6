"""The tile IR's float maps, parts of tiles and transposing loads, run on the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tilemac.compiler.passes.lower import lower
from tilemac.compiler.tile import parts
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.floats import float_map, float_reduce, float_store
from tilemac.compiler.tile.inline import inline_kernel
from tilemac.compiler.tile.ir import Type, View
from tilemac.compiler.tile.parser import parse_kernel
from tilemac.compiler.tile.printer import kernel_text
from tilemac.errors import CompileError
from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.config import PRESETS
from tilemac_spec.floats import COLUMN, SAME, Function, Operation, Reduction

from . import on_model

CONFIG = PRESETS["transformer"]
F32, I8, I32 = Type.FLOAT32, Type.INT8, Type.INT32
TYPES = {"float32": F32, "int8": I8, "uint8": Type.UINT8, "int16": Type.INT16, "int32": I32}
RNG = np.random.default_rng(0)


def view(slot, array):
    planes, rows, columns = (1, *array.shape)[-3:]
    pitch = columns * array.itemsize
    deep = (planes, rows * pitch) if planes > 1 else ()
    return View(slot, 0, rows, columns, pitch, TYPES[array.dtype.name], *deep)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def integers(*shape, dtype=np.int8):
    return RNG.integers(-128, 128, shape).astype(dtype)


def run(kernel, *arrays):
    """Run a kernel as its text reads back, after another kernel's operations. Count commands."""
    parsed, _ = parse_kernel(kernel_text(kernel.ops))
    assert parsed.ops == kernel.ops
    moved = Kernel()
    moved.fill(1, 1, I8, 0)
    inline_kernel(moved, parsed, lambda view: view)
    commands = lower(moved, CONFIG).commands
    outcome = on_model.run(commands, CONFIG, [a.reshape(-1).view(np.uint8) for a in arrays])
    assert not outcome.faults and not outcome.races
    return len(commands) // COMMAND_BYTES


def test_a_softmax_that_fills_the_scratchpad_is_three_passes_in_place():
    x, y, k = normal(60, 128), normal(60, 128), Kernel()
    tile = k.load(view(0, x))
    top, total = float_reduce(k, Reduction.MAX, tile), parts.empty(k, 60, 1, F32)
    steps = {"operation": Operation.SUBTRACT, "b": top, "c": 1.442695, "function": Function.EXP2}
    tile = float_map(k, tile, reduction=Reduction.SUM, reduced=total, **steps)
    float_store(k, view(1, y), total, function=Function.RECIPROCAL, d=tile)
    assert run(k, x, y) == 4
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=2e-6)


def test_groups_are_quantised_and_multiplied_without_going_through_memory():
    x, w, y, k = normal(5, 96), integers(96, 40), normal(5, 40), Kernel()
    groups = parts.reshape(k.load(view(0, x)), 5, 3, 32)
    top = float_reduce(k, Reduction.ABS_MAX, groups)
    factor = float_map(k, top, function=Function.RECIPROCAL, d=127)
    quantised = parts.swap_planes(float_map(k, groups, c=factor, type=I8))
    weights, total = k.load(view(1, w)), float_map(k, 0.0, shape=(1, 5, 40))
    for group in range(3):
        plane = slice(group, group + 1)
        rows = parts.part(weights, slice(32 * group, 32 * group + 32))
        sums = k.dot(parts.part(quantised, planes=plane), rows)
        scale = parts.part(parts.swap_planes(top), planes=plane)
        float_map(k, sums, c=scale, d=1 / 127, e=total, into=total)
    k.store(view(2, y), total)
    run(k, x, w, y)
    scales = np.abs(x.reshape(5, 3, 32)).max(2, keepdims=True) / 127
    rounded = (np.rint(x.reshape(5, 3, 32) / scales) * scales).reshape(5, 96)
    np.testing.assert_allclose(y, rounded @ w, atol=1e-3)


def test_dots_fill_the_planes_of_one_tile_of_sums_from_transposed_weights():
    q, keys, y, k = integers(4, 48), integers(3, 21, 16), normal(3, 4, 21), Kernel()
    heads = parts.swap_planes(parts.reshape(k.load(view(0, q)), 4, 3, 16))
    weights = parts.load(k, view(1, keys), transpose=True)
    sums = parts.empty(k, 4, 21, I32, 3, sums=True)
    for head in range(3):
        tiles = (parts.part(tile, planes=slice(head, head + 1)) for tile in (heads, weights, sums))
        k.dot(*tiles, accumulate=False)
    float_store(k, view(2, y), sums, e=float_map(k, COLUMN, c=SAME, shape=(1, 1, 21)))
    run(k, q, keys, y)
    scores = np.einsum("thd,hsd->hts", q.reshape(4, 3, 16).astype(int), keys.astype(int))
    assert (y == scores + np.arange(21) ** 2).all()


def test_the_pages_example():
    page = (Path(__file__).parents[2] / "docs" / "programs.md").read_text(encoding="utf-8")
    kernel, _ = parse_kernel(page.partition("## Floats")[2].split("```")[1].removeprefix("text"))
    x, w, y = normal(4, 64), integers(64, 16), normal(4, 16)
    run(kernel, x, w, y)
    assert np.abs(y - x @ w).max() < 0.02 * np.abs(y).max()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(1, 7), (7, 1), (19, 33), (2, 5, 18)])
def test_a_load_transposes_every_type(dtype, shape):
    x, k = integers(*shape, dtype=dtype), Kernel()
    y, doubled = np.zeros_like(x.mT, order="C"), normal(*x.mT.shape)
    tile = parts.load(k, view(0, x), transpose=True)
    k.store(view(1, y), tile)
    float_store(k, view(2, doubled), tile, b=tile)
    run(k, x, y, doubled)
    assert (y == x.mT).all() and (doubled == 2.0 * x.mT).all()


def test_loads_into_parts_leave_their_neighbours_and_are_not_reused():
    x, other, y, again, k = normal(6, 4), normal(6, 4), normal(6, 4), normal(6, 4), Kernel()
    tile = k.load(view(0, x))
    parts.load(k, view(1, other).part(0, 6, 1, 2), parts.part(tile, columns=slice(1, 3)))
    k.store(view(2, y), tile)
    k.store(view(3, again), k.load(view(0, x)))
    run(k, x, other, y, again)
    assert (y == np.hstack([x[:, :1], other[:, 1:3], x[:, 3:]])).all() and (again == x).all()


def test_a_result_does_not_take_the_room_that_a_second_load_shares():
    x, y, k = normal(4, 8), normal(4, 8), Kernel()
    tile, top_row = k.load(view(0, x)), parts.part(k.load(view(0, x)), slice(1))
    float_store(k, view(1, y), float_map(k, tile, operation=Operation.SUBTRACT, b=top_row), c=2)
    run(k, x, y)
    assert (y == 2 * (x - x[0])).all()


def test_each_row_counts_its_own_columns_though_the_rows_have_no_gaps():
    x, y, k = normal(3, 4), normal(3, 4), Kernel()
    float_store(k, view(1, y), COLUMN, e=k.load(view(0, x)))
    run(k, x, y)
    assert (y == x + np.arange(4, dtype=np.float32)).all()


def test_a_reduction_waits_for_the_load_of_the_tile_that_it_lands_in():
    x, y, k = normal(3, 2), normal(3, 2), Kernel()
    tile = k.load(view(0, x))
    float_reduce(k, Reduction.SUM, COLUMN, parts.part(tile, columns=slice(1)), shape=(1, 3, 5))
    k.store(view(1, y), tile)
    run(k, x, y)
    assert y.T.tolist() == [[10] * 3, x[:, 1].tolist()]


def test_a_map_that_is_stored_later_saw_its_operand_before_that_changed():
    x, y, z, k = integers(3, 8, dtype=np.int32), integers(3, 8), normal(3, 8), Kernel()
    tile = k.load(view(0, x))
    narrow = k.map(tile, type=I8)
    float_map(k, tile, c=2, into=tile)
    k.store(view(1, y), narrow)
    float_store(k, view(2, z), tile)
    run(k, x, y, z)
    assert (y == x).all() and (z == 2 * x).all()


def test_a_column_is_a_row_and_reductions_land_where_they_are_told():
    x, y, k = normal(2, 3, 10), normal(1, 6), Kernel()
    peaks = parts.empty(k, 3, 2, F32)
    by_plane = parts.swap_planes(parts.reshape(peaks, 3, 2, 1))
    float_reduce(k, Reduction.ARG_MAX, k.load(view(0, x)), by_plane)
    float_store(k, view(1, y), parts.reshape(peaks, 1, 1, 6), b=float("-0.0"))
    run(k, x, y)
    assert (y == x.argmax(2).T.ravel()).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%y = float i16 %x", "gives f32, i32 or i8"),
        ("%y = float f32 %x, b=%x[0, 4x3xf32]", "cannot read"),
        ("%y = float f32 same", "needs a shape"),
        ("%y = float f32 %x, b=column", "b cannot be column"),
        ("%y = float f32 %x, operation=select, b=%x", "both b and c"),
        ("%y = float f32 %x, c=1e39", "too large for float32"),
        ("%y = float f32 %x, reduction=sum", "a tile to hold that"),
        ("%y = float f32 %x[8, 4x8xf32]", "has no such part"),
        ("%x[1, 4x7xf32] := float %x[0, 4x7xf32]", "while it reads"),
        ("%x[0, 4x8xf32, pitch 4] := float 1.5", "overlap"),
        ("float %x, reduction=max, reduced=%x[0, 4x1xf32]", "while it uses"),
        ("%y = load slot0[0, 4x8xi8], transpose=true, value=3", "no padding"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(CompileError, match=f"line 2.*{message}"):
        parse_kernel(f"%x = load slot0[0, 4x8xf32]\n{line}")


@pytest.mark.parametrize("option", ["float_lanes", "transpose"])
def test_a_config_without_the_option_is_named(option):
    text = "%x = load slot0[0, 4x8xf32], transpose=true\n%y = float f32 %x, c=2\n"
    kernel, _ = parse_kernel(text + "store slot1[0, 8x4xf32], %y")
    with pytest.raises(CompileError, match=f"{option}=True"):
        lower(kernel, replace(CONFIG, **{option: False}))
