"""What the device cannot do shows the user's line, and says what it can."""

import re
import traceback

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import add, matmul, matmul_grid, product, whole
from tests.language.random_kernels import PAIRS, SQUARE, WITH_UNITS

TEMPLATE = """\
import numpy as np
import tilemac.language as tl

def kernel(a, wide, floats, doubles, vector):
    x, w = tl.load(a, (0, 0), (4, 8)), tl.load(wide, (0, 0), (8, 8))
    {line}
"""

MISTAKES = {
    "if x[0, 0] > 0: pass": "cannot branch on data.*tl.where",
    "while tl.max(x): pass": "cannot branch on data",
    "max(x, w)": "do not broadcast",
    "min(x, 0)": "cannot branch on data",
    "range(tl.sum(x))": "cannot branch on data",
    "tl.load(a, (x[0, 0], 0), 4)": r"position must be a plain integer, not a \(\) block of int8",
    "tl.dot(x, w)": "right operand of tl.dot must fit int8 or uint8, and this is int32.*requantize",
    "tl.dot(x, x)": r"\(M, K\) by \(K, N\), not \(4, 8\) by \(4, 8\)",
    "tl.dot(x, x.T, a_zero=200)": "a_zero must be from -128 to 127, not 200",
    "tl.dot(a, x)": "must be a block.*not the array a",
    "tl.store(a, (0, 0), x + x)": "a is int8.*from -256 to 254; make a int16",
    "tl.store(a, (0, 0), 5)": "must be a block, as tl.load or tl.full gives",
    "tl.store(vector, 0, x)": r"vector has one axis.*\(8,\)",
    "tl.store(doubles, (0, 0), x)": "doubles is float64.*int16, int32, float32 or bool",
    "tl.store(floats, (0, 0), w)": r"floats is float32.*of int32 exactly.*to\(floats.dtype\)",
    "tl.store(wide, (0, 0), x / 2)": r"wide is int32.*of float32 exactly.*to\(wide.dtype\)",
    "tl.load(a, 0, (4, 4))": r"a has shape \(8, 8\), so a position in it has 2 numbers",
    "tl.load(a, (0, 0), (4, 0))": "each at least 1",
    "tl.load(a, (0, 0), (8 / 2, 4))": "size must be a plain integer, not 4.0",
    "tl.load(a, (0, 0), 4, other=300)": "from -128 to 127, not 300",
    "tl.load(np.ones(3), 0, 3)": "one of the kernel's array arguments, not a NumPy array",
    "tl.load(a + 8, 0, 3)": r"tl.load\(a, \(row, column\), \(rows, columns\)\)",
    "a[0] = x": "computes only on blocks",
    "tl.zeros((4, 4), np.float64)": "dtype is int8, uint8.*float32 or bool, not float64",
    "tl.zeros((4, 4), tl.float16)": "has no float16; a block's dtype is int8, uint8",
    "tl.arange(8, 8)": "end of tl.arange must be from 9 to",
    "tl.advance(a, 8)": "has no advance; there are no pointers",
    "tl.requantise(w, 0.5)": r"did you mean tl.requantize\?",
    "a / 2": "computes only on blocks",
    "round(x / 2)": r"to\(tl.int32\), which gives the nearest",
    "tl.mean(x)": "has no mean; divide tl.sum",
    "tl.max(tl.sum(x), 0)": "is one number, and has no axis 0",
    "x * 1e39": "must fit float32",
    "x * 0.5 // 2": "take integers, not a .4, 8. block of float32 and 2",
    "x / 2 + np.ones(8)": "plain number, not a NumPy array",
    "tl.dot(x / 2, x.T)": r"left operand of tl.dot must be integers.*to\(tl.int8\)",
    "tl.requantize(x / 2, 3)": "must be integers, not float32",
    "tl.requantize(x, x / 2)": "must be integers, not float32",
    "tl.requantize(x, 3, 0, tl.float32)": "gives integers",
    "tl.argmax(w, 1)": "compares in float32",
    "tl.exp(a)": "tl.exp must be a plain number, not the array a",
    "x + 2**40": "from -2147483648 to 2147483647",
    "np.ones(8, int) + x": "not a NumPy array",
    "w // 3": r"range of 2\*\*30",
    "x // x": "a divisor must be a plain integer",
    "x >> x": "one shift for each column",
    "x & 5": "low bits",
    "x[x]": "tl.lookup",
    "x[::2]": "steps of 1",
    "x[4]": "from -4 to 3, not 4",
    "tl.sum(x, 2)": "from -2 to 1, not 2",
    "tl.lookup(x, x)": r"table of shape \(256,\)",
    "tl.lookup(tl.load(vector, 0, 256), w)": "index into a table must be from -256 to 255",
    "tl.requantize(w, float('nan'))": "must be finite",
    "tl.requantize(w, 1, rounding='nearest')": "one of half_up, half_even, half_away, floor",
    "tl.apply(len, x)": "takes a custom unit",
    "tl.program_id(3)": "from 0 to 2, not 3",
}


def launch(line, folder):
    path, names = folder / "mine é.py", {}
    path.write_text(TEMPLATE.format(line=line), encoding="utf-8")
    exec(compile(path.read_bytes(), str(path), "exec"), names)
    arrays = [np.ones((8, 8), dtype) for dtype in ("i1", "i4", "f4", "f8")]
    tm.jit(names["kernel"])[1](*arrays, np.ones(200, np.int8))


@pytest.mark.parametrize("line", MISTAKES)
def test_mistakes(line, tmp_path, both_ways):
    with pytest.raises(tm.CompileError, match=MISTAKES[line]) as caught:
        launch(line, tmp_path)
    heading, shown, _ = str(caught.value).splitlines()
    assert heading.startswith(f"{tmp_path / 'mine é.py'}, line 6, in kernel: ")
    assert shown == f"    {line}"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.maximum(x, 0)", "NumPy cannot compute on a block"),
        ("tl.lookup(tl.load(vector, 0, 256), x)", "256 entries must all be inside its array"),
    ],
)
def test_mistakes_that_only_the_compiler_minds(line, message, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEMAC_DEVICE", "model")
    with pytest.raises(tm.CompileError, match=f"line 6.*{message}"):
        launch(line, tmp_path)


def test_the_operation_is_marked_in_the_helper_that_has_it(device):
    def helper(x):
        return x + len("é") + x @ 2

    with pytest.raises(tm.CompileError, match="in helper") as caught:
        whole[1](helper, np.ones(2, "i4"), np.ones(2, "i1"), device=device)
    assert str(caught.value).splitlines()[1:] == [
        '    return x + len("é") + x @ 2',
        "                          ^^^^^",
    ]
    assert "block.py" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("config", "sizes", "words", "marked"),
    [
        ("default", (256, 256, 16), r"accumulators.*65,536; by itself \(128, 128\)", "tl.dot("),
        (
            "default",
            (16, 256, 4096),
            r"right operands.*98,304; by itself \(200, 256\)",
            "tl.load(b",
        ),
        ("tiny", (64, 64, 128), r"left operands.*4,096; by itself \(64, 64\)", "tl.load(a"),
    ],
)
def test_a_block_too_big_says_what_would_fit_and_that_does(config, sizes, words, marked):
    a, b, c = np.ones((256, 400), "i1"), np.ones((400, 256), "i1"), np.zeros((256, 256), "i4")
    with tm.open("model", config=config) as device:
        with pytest.raises(tm.CompileError, match=f"in matmul: .*{words}") as caught:
            matmul[matmul_grid](a, b, c, *sizes, device=device)
        _, line, marks, advice = str(caught.value).splitlines()
        assert line[marks.index("^") :].startswith(marked)
        advised = {name: int(value) for name, value in re.findall(r"(B.)=(\d+)", advice)}
        matmul[2, 2](a, b, c, **advised, device=device)
    assert c[0, 0] == product(a, b)[0, 0]


def test_blocks_that_fit_alone_but_not_together(device):
    @tm.jit
    def kernel(x, SIZE: tl.constexpr, SHIFT: tl.constexpr):
        tl.store(x, 0, tl.load(x, 0, SIZE) + tl.load(x, SIZE, SIZE) >> SHIFT % 32)

    message = r"(?s)other blocks in use.*would fit with SIZE=3000, SHIFT=9000\."
    with pytest.raises(tm.CompileError, match=message):
        kernel[1](np.ones(12_000, np.int32), 6000, 9000, device=device)


def test_a_side_longer_than_a_command_counts():
    x = np.ones(70_000, np.int8)
    with pytest.raises(tm.CompileError, match="in add: a block's sides are at most 65,535"):
        add[1](x, x, 1, x.size, device=tm.open("model", config="large"))


def test_what_this_device_lacks(device):
    x, out = np.ones((2, 3), np.int8), np.zeros((2, 3), np.int32)
    with pytest.raises(tm.CompileError, match="in <lambda>: this needs the custom unit square"):
        whole[1](lambda x: tl.apply(SQUARE, x), out, x, device=device)
    with tm.open("model", config=tm.Config(lanes=0)) as plain:
        with pytest.raises(tm.CompileError, match="in <lambda>: this needs the vector unit"):
            whole[1](lambda x: x + 1, out, x, device=plain)
    with tm.open("model", config=WITH_UNITS) as other:
        with pytest.raises(tm.CompileError, match="square takes values from -128 to 127"):
            whole[1](lambda x: tl.apply(SQUARE, x + 1), out, x, device=other)
        with pytest.raises(tm.CompileError, match="pairs takes whole rows"):
            whole[1](lambda x: tl.apply(PAIRS, x)[:, :1], out, x, device=other)


def test_a_result_is_stored_and_not_returned_or_kept(both_ways):
    x, kept = np.ones(4, np.int8), []
    with pytest.raises(tm.CompileError, match=r"cannot return a \(4,\) block"):
        tm.jit(lambda x: tl.load(x, 0, 4))[1](x)
    with pytest.raises(tm.CompileError, match="made by another program"):
        tm.jit(lambda x: kept.append(tl.load(x, 0, 4)) or tl.store(x, 0, kept[0]))[2](x)


def test_a_loop_that_never_ends(device, monkeypatch):
    @tm.jit
    def kernel():
        while True:
            tl.zeros(1)

    monkeypatch.setattr("tilemac.language.tracing.recorder.MOST_NODES", 100)
    with pytest.raises(tm.CompileError, match="see that its loops end"):
        kernel[1](device=device)


X = np.ones(4, np.int8)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: add(X, X, 1), TypeError, r"add\[grid\]\(...\)"),
        (lambda: add[1](X), TypeError, r"add\(\): missing a required argument: 'out'"),
        (lambda: add[4 / 2](X, X, 1), TypeError, "whole numbers, as tm.cdiv gives"),
        (lambda: add[-1](X, X, 1), ValueError, "none of them negative"),
        (lambda: add[1, 1, 1, 1](X, X, 1), ValueError, "1 to 3 lengths"),
        (lambda: add[10**9](X, X, 1), tm.CompileError, "use larger blocks"),
        (lambda: add[1](np.ma.array(X), X, 1), TypeError, "x is a masked array"),
        (lambda: add[1](tm.quantize(np.ones((32, 2))), X, 1), TypeError, "x is packed weights"),
        (lambda: tl.zeros(3), TypeError, "only inside a @tm.jit kernel"),
        (lambda: tm.jit(add), TypeError, "directly above a def"),
        (lambda: tm.jit(lambda *all: None)[1](), TypeError, r"parameter \*all"),
        (lambda: tm.jit(lambda device: None)[1](1), TypeError, "belongs to the launch"),
        (lambda: tm.jit(lambda x: add[1](x, x, 1))[1](X), TypeError, "cannot launch another"),
    ],
)
def test_misuse(call, kind, message, both_ways):
    with pytest.raises(kind, match=message):
        call()
