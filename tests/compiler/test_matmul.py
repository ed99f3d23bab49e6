"""Compiled products, run on the model's engine: exact, free of races, and within their buffers."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemac.compiler import MatmulProblem, compile_matmul
from tilemac.compiler.passes.lower import check_length
from tilemac.errors import CompileError
from tilemac_spec.commands import Load, Matmul, Scratchpad, Unit
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.encoding import decode_all, encode
from tilemac_spec.mailbox import MAX_COMMANDS

from .on_model import run

TINY, DEFAULT = PRESETS["tiny"], PRESETS["default"]


def packed(m, n, k, **options):
    return MatmulProblem(m=m, n=n, k=k, a_pitch=k, b_pitch=n, c_pitch=4 * n, **options)


def matrix(buffer, offset, shape, pitch, dtype):
    return np.ndarray(shape, dtype, buffer, offset, (pitch, np.dtype(dtype).itemsize))


def random_buffers(p):
    """Buffers that end with their last element, and hold noise in all their padding."""
    rng = np.random.default_rng(0)
    spans = (p.m, p.a_pitch, p.k), (p.k, p.b_pitch, p.n), (p.m, p.c_pitch, 4 * p.n)
    sizes = [
        max(item[slot] for item in p.batch) + (rows - 1) * pitch + length
        for slot, (rows, pitch, length) in enumerate(spans)
    ]
    return [rng.integers(0, 256, size, np.uint8) for size in (*sizes, 4 * p.n)]


def check(p, config):
    a, b, c, bias = buffers = random_buffers(p)
    expected = c.copy()
    for a_offset, b_offset, c_offset in p.batch:
        left = matrix(a, a_offset, (p.m, p.k), p.a_pitch, "u1" if p.a_unsigned else "i1")
        right = matrix(b, b_offset, (p.k, p.n), p.b_pitch, "u1" if p.b_unsigned else "i1")
        product = left.astype(np.int32) @ right.astype(np.int32) + p.bias * bias.view("<i4")
        matrix(expected, c_offset, (p.m, p.n), p.c_pitch, "<i4")[:] = product
    program = compile_matmul(p, config)
    outcome = run(program.commands, config, buffers)
    assert (outcome.faults, outcome.races) == ([], [])
    np.testing.assert_array_equal(c, expected)
    assert program.macs == p.m * p.n * p.k * len(p.batch)


@st.composite
def configs(draw):
    rows, cols = (draw(st.sampled_from([2, 3, 4, 7, 16, 24, 64])) for _ in range(2))
    return Config(
        rows=rows,
        cols=cols,
        bus_bits=draw(st.sampled_from([32, 128, 512])),
        activation_kib=draw(st.sampled_from([1, 3, 64])),
        weight_kib=max(draw(st.sampled_from([1, 3, 64])), -(-2 * rows * cols // 1024)),
        parameter_kib=draw(st.sampled_from([1, 8])),
        accumulator_rows=draw(st.sampled_from([8, 50, 1024])),
    )


@st.composite
def problems(draw):
    m, n, k = (draw(st.sampled_from([1, 2, 5, 16, 17, 33, 70, 129])) for _ in range(3))
    gaps = st.sampled_from([0, 1, 3, 15, 63, 200])
    a_pitch, b_pitch, c_pitch = k + draw(gaps), n + draw(gaps), 4 * n + draw(gaps)
    a_step, b_step = draw(st.sampled_from([0, m * a_pitch])), draw(st.sampled_from([0, 7]))
    return MatmulProblem(
        m=m,
        n=n,
        k=k,
        a_pitch=a_pitch,
        b_pitch=b_pitch,
        c_pitch=c_pitch,
        a_unsigned=draw(st.booleans()),
        b_unsigned=draw(st.booleans()),
        bias=draw(st.booleans()),
        batch=tuple(
            (1 + i * a_step, i * b_step, 2 + i * m * c_pitch)
            for i in range(draw(st.integers(1, 3)))
        ),
    )


@settings(max_examples=150, derandomize=True, deadline=None)
@given(problems(), configs())
def test_any_product_on_any_config(problem, config):
    check(problem, config)


@st.composite
def batches(draw):
    """Small products, whose operands each repeat along any of three axes."""
    m, n, k = (draw(st.sampled_from([1, 2, 5, 16, 19, 40])) for _ in range(3))
    a_pitch, b_pitch, c_pitch = (it + draw(st.sampled_from([0, 1, 15, 70])) for it in (k, n, 4 * n))
    shape = [draw(st.sampled_from([1, 2, 3, 7])) for _ in range(3)]

    def offsets(size, own=shape):
        return np.broadcast_to(np.arange(np.prod(own)).reshape(own) * size, shape).ravel()

    a, b = (
        offsets(size, [draw(st.sampled_from([1, length])) for length in shape])
        for size in (m * a_pitch, k * b_pitch)
    )
    a, c = (it[:: draw(st.sampled_from([1, 1, -1]))] for it in (a, offsets(m * c_pitch)))
    options = {name: draw(st.booleans()) for name in ("a_unsigned", "b_unsigned", "bias")}
    batch = tuple(zip(a.tolist(), b.tolist(), c.tolist(), strict=True))
    return MatmulProblem(
        m=m, n=n, k=k, a_pitch=a_pitch, b_pitch=b_pitch, c_pitch=c_pitch, batch=batch, **options
    )


@settings(max_examples=80, derandomize=True, deadline=None)
@given(batches(), st.sampled_from([DEFAULT, TINY, Config(rows=7, cols=3, bus_bits=32)]))
def test_any_batch_of_small_products(problem, config):
    check(problem, config)


@pytest.mark.parametrize(
    "place",
    [lambda i: (i, i), lambda i: (0, i), lambda i: (i // 2, i % 2), lambda i: (i % 3, i // 3)],
    ids=["apart", "one a", "a short axis of b", "a short axis of a"],
)
def test_small_products_share_their_commands(place):
    batch = tuple((16 * place(i)[0], 16 * place(i)[1], 64 * i) for i in range(1000))
    problem = packed(4, 4, 4, batch=batch)
    check(problem, DEFAULT)
    executable = compile_matmul(problem, DEFAULT)
    assert len(decode_all(executable.commands)) < 80
    # A product's weights take 16 cycles to enter the array.
    assert executable.estimated_cycles < 1.15 * 16 * len(batch)


@pytest.mark.parametrize("preset", ["default", "large"])
@pytest.mark.parametrize(
    "shape", [(300, 300, 300), (1, 1, 70_000), (70_000, 1, 1), (1, 70_000, 3), (40, 600, 1500)]
)
def test_products_that_wrap_the_rings_or_exceed_a_field(shape, preset):
    check(packed(*shape, bias=True), PRESETS[preset])


def test_the_largest_memories_do_not_overflow_a_field():
    sizes = {"activation_kib": 4096, "weight_kib": 4096, "accumulator_rows": 32768}
    for shape in (1, 1, 300_000), (100_000, 2, 2), (1, 200_000, 2):
        check(packed(*shape), Config(rows=64, cols=64, **sizes))


def test_every_token_is_needed():
    problem = packed(40, 24, 300, bias=True)
    commands = decode_all(compile_matmul(problem, TINY).commands)
    pairs = {(sender, waiter.UNIT) for waiter in commands for sender in waiter.wait}
    assert len(pairs) >= 5
    for sender, receiver in pairs:
        signals = [c for c in commands if sender == c.UNIT and receiver in c.signal]
        waits = [c for c in commands if receiver == c.UNIT and sender in c.wait]
        assert len(signals) == len(waits)
        for signal, wait in list(zip(signals, waits, strict=True))[:: 1 + len(waits) // 4]:
            signal.signal ^= receiver
            wait.wait ^= sender
            assert run(encode(commands), TINY, random_buffers(problem)).races
            signal.signal ^= receiver
            wait.wait ^= sender


def test_operands_that_fit_are_loaded_once():
    commands = decode_all(compile_matmul(packed(256, 256, 256), DEFAULT).commands)
    assert sum(c.rows * c.length for c in commands if isinstance(c, Load)) == 2 * 256 * 256


def test_a_batch_loads_a_shared_operand_once():
    problem = packed(8, 16, 16, batch=tuple((128 * i, 0, 512 * i) for i in range(50)))
    commands = decode_all(compile_matmul(problem, DEFAULT).commands)
    weights = [c for c in commands if isinstance(c, Load) and c.target is Scratchpad.WEIGHT]
    assert [(load.rows, load.length) for load in weights] == [(1, 256)]


def test_uint8_is_flipped_on_load_and_restored_by_the_zero_point():
    a, b, dot, _ = decode_all(compile_matmul(packed(2, 2, 2, a_unsigned=True), DEFAULT).commands)
    assert isinstance(dot, Matmul) and dot.wait == Unit.LOAD
    assert (a.flip, dot.activation_zero, b.flip, dot.weight_zero) == (True, -128, False, 0)


def test_programs_are_cached():
    assert compile_matmul(packed(9, 9, 9), TINY) is compile_matmul(packed(9, 9, 9), TINY)


def test_too_many_commands():
    with pytest.raises(CompileError, match="a submission holds 1,048,575; split the work"):
        compile_matmul(packed(8192, 8192, 8192), TINY)
    check_length(MAX_COMMANDS)
    with pytest.raises(CompileError, match="at least 1,048,576 commands"):
        check_length(MAX_COMMANDS + 1)


@pytest.mark.parametrize("change", [{"m": 0}, {"k": -1}, {"batch": ()}])
def test_empty_products_are_refused(change):
    with pytest.raises(ValueError, match="sizes of at least 1"):
        compile_matmul(dataclasses.replace(packed(2, 2, 2), **change), TINY)
