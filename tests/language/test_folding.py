"""What a kernel costs in operations of the tile IR."""

from collections import Counter

import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import matmul
from tilemac.compiler.tile.ir import Dot
from tilemac.language.arguments import ArraySpec


@tm.jit
def chain(function, a, wide, out):
    x, y = tl.load(a, (0, 0), (8, 8)), tl.load(a, (8, 0), (8, 8))
    row, table = tl.load(wide, (0, 0), 8), tl.load(a, (0, 0), 256)
    result = function(x=x, y=y, acc=tl.dot(x, y), row=row, table=table)
    tl.store(out, (0, 0), result)


def counts(trace):
    return Counter(type(op).__name__ for op in trace.kernel().ops)


MAPS = {
    "acc + row": 0,
    "row + acc + tl.dot(y, x)": 0,
    "tl.requantize(tl.maximum(acc + row, 0), 0.01, 5)": 1,
    "tl.maximum(tl.requantize(acc + row, row, 5, shift=row), 5)": 1,
    "tl.lookup(table, tl.requantize(acc + row, 0.01))": 1,
    "tl.requantize((acc + row) * 3 + (x - 7) * 5, 0.1, 9, tl.uint8)": 1,
    "(x * 3 >> 2) + (y * 5 >> 1) - 4": 1,
    "tl.requantize(x + 1, y - 1, shift=7)": 1,
    "tl.maximum(acc, acc >> 3)": 2,
    "abs(x)": 1,
    "x > y": 1,
    "x // 3": 1,
    "tl.max(x * 3, 0) + 1": 1,
    # The sum is rounded twice, and a scale of unknown sign cannot pass a clamp.
    "(x + y >> 1) * 3": 2,
    "tl.requantize(tl.maximum(acc, 0), row, shift=row)": 2,
}


@pytest.mark.parametrize("text", MAPS)
def test_steps_fold_into_few_maps(text):
    function = eval(f"lambda x, y, acc, row, table: {text}")
    arrays = ArraySpec((16, 256), "i1"), ArraySpec((1, 8), "i4"), ArraySpec((8, 8), "i4")
    assert counts(chain.trace(1, function, *arrays))["Map"] == MAPS[text]


def test_a_ragged_product_is_only_loads_dots_and_stores():
    arrays = ArraySpec((70, 200), "i1"), ArraySpec((200, 65), "u1"), ArraySpec((70, 65), "i4")
    trace = matmul.trace((3, 2), *arrays, 64, 64, 128)
    assert counts(trace) == {"Load": 16, "Dot": 8, "Store": 4}
    assert [op.accumulate for op in trace.kernel().ops if isinstance(op, Dot)] == [False, True] * 4
    assert trace.kernel().macs == 70 * 65 * 200
    assert [(b.name, b.read, b.written) for b in trace.buffers] == [
        ("a", True, False),
        ("b", True, False),
        ("c", False, True),
    ]


def test_a_long_loop_needs_no_deep_stack():
    arrays = ArraySpec((1, 1500), "i1"), ArraySpec((1500, 1), "i1"), ArraySpec((1, 1), "i4")
    assert counts(matmul.trace((1, 1), *arrays, 1, 1, 1))["Dot"] == 1500
