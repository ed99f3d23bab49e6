import random

import numpy as np
import pytest

import tilemac as tm
from tests.formats.conftest import SMALL
from tilemac.compiler.passes.lower import lower
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type, View
from tilemac.compiler.tile.parser import parse_kernel
from tilemac.compiler.tile.windows import Window
from tilemac_spec.encoding import decode_all
from tilemac_spec.formats import Format


@pytest.mark.parametrize("seed", range(12))
def test_random_configs_and_shapes(rng, seed):
    """The model also reports any missing token, and any read outside a scratchpad."""
    pick = random.Random(seed)
    rows = pick.choice((2, 4, 6, 12, 16))
    config = tm.Config(
        rows=rows,
        cols=pick.choice((2, 5, 16)),
        bus_bits=pick.choice((32, 256)),
        activation_kib=1,
        weight_kib=pick.choice((1, 3)),
        accumulator_rows=pick.choice((8, 200)),
        bf16=True,
        int4=True,
        sparse=rows % 4 == 0,
    )
    with tm.open("model", config=config) as device:
        for _ in range(2):
            m, n, k = (round(90 ** pick.random()) for _ in range(3))
            a, w = rng.integers(-99, 99, (m, k), np.int8), rng.integers(-7, 8, (k, n), np.int8)
            w[0] = 7
            right = [(w / 1, "bf16"), (tm.quantize(w, group=None), None)]
            right += [(tm.sparsify(w, prune=True), None)] * config.sparse
            for b, precision in right:
                product = device.matmul(a, b, precision=precision)
                np.testing.assert_array_equal(product, a.astype(int) @ np.asarray(b))


KERNEL = """
.buffer a 4x16x{0}
.buffer b 16x3x{1}
.buffer c 4x3x{2}
%a = load a[0, 4x16x{0}]
%b = load b[0, 16x3x{1}]
%c = dot %a, %b
store c[0, 4x3x{2}], %c
"""


@pytest.mark.parametrize(
    ("types", "format", "nbytes"),
    [
        (("bf16", "bf16", "f32"), Format.BF16, 96),
        (("u8", "i4", "i32"), Format.INT4, 24),
        (("i8", "sparse_u8", "i32"), Format.SPARSE, 30),
    ],
)
def test_the_types_in_text(types, format, nbytes):
    kernel, signature = parse_kernel(KERNEL.format(*types))
    assert signature[1].nbytes == nbytes
    assert parse_kernel(str(kernel))[0].ops == kernel.ops
    assert decode_all(lower(kernel, SMALL).commands)[-2].format is format
    with pytest.raises(tm.CompileError, match=rf"Config\({format.name.lower()}=True\)"):
        lower(kernel, tm.Config())


@pytest.mark.parametrize(
    ("types", "a", "b"),
    [
        (("bf16", "bf16", "f32"), np.uint16(0x3F80), np.full((16, 3), 0x4040, np.uint16)),
        (("u8", "i4", "i32"), np.uint8(1), np.full((8, 3), 0x7F, np.uint8)),
    ],
)
def test_a_saved_kernel_takes_bits_and_stored_rows(cli, model, tmp_path, types, a, b):
    (source := tmp_path / "k.tir").write_text(KERNEL.format(*types))
    options = "--config", "tiny,bf16=true,int4=true", "-o", tmp_path / "k.tmc"
    assert cli("compile", source, *options).status == 0
    program = tm.load_program(tmp_path / "k.tmc", device=model)
    program(np.full((4, 16), a), b, c := np.zeros((4, 3), program.outputs[0].dtype))
    assert (c == 48).all()


def test_only_a_plain_dot_takes_the_types():
    kernel = Kernel()

    def load(type, rows=8):
        return kernel.load(View(0, 0, rows, 8, 32, type))

    floats, nibbles, plain = load(Type.BFLOAT16), load(Type.INT4), load(Type.INT8)
    sums, target = kernel.dot(floats, floats), View(1, 0, 8, 8, 32, Type.FLOAT32)
    for misuse in (
        lambda: kernel.dot(plain, floats),
        lambda: kernel.dot(nibbles, plain),
        lambda: kernel.dot(plain, nibbles, into=sums),
        lambda: kernel.dot(plain, nibbles, window=Window(stride=(1, 2))),
        lambda: kernel.dot(floats, floats, a_zero=1),
        lambda: kernel.map(sums, type=Type.INT32),
        lambda: kernel.map(plain, type=Type.BFLOAT16),
        lambda: kernel.fill(8, 8, Type.INT4, 0),
        lambda: kernel.load(target._replace(type=Type.BFLOAT16), ((0, 0), (1, 1))),
        lambda: kernel.store(target, sums, load(Type.FLOAT32, 1)),
        lambda: kernel.store(target._replace(type=Type.INT4), nibbles),
    ):
        with pytest.raises(tm.CompileError, match=r"bf16|f32|i4"):
            misuse()
