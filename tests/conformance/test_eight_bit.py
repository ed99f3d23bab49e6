"""8-bit products are exact. The `device` fixture checks the guard bytes round each result."""

import itertools

import numpy as np
import pytest

from tilemac_spec.mailbox import RING_ENTRIES
from tilemac_spec.memory import BURST_BEATS

from .oracle import assert_exact, random_integers


def test_sizes_round_the_arrays_side(device, rng):
    def sizes(side):
        return 1, side - 1, side, side + 1, 2 * side + 1

    rows, cols = device.config.rows, device.config.cols
    for m, n, k in itertools.product(sizes(rows), sizes(cols), sizes(rows)):
        a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
        assert_exact(device.matmul(a, b), a, b)


@pytest.mark.parametrize("over", [-1, 0, 1])
def test_rows_round_a_burst(device, rng, over):
    burst = BURST_BEATS * device.config.bus_bytes
    # In turn the rows of a, of b and of the result, whose elements are four bytes each.
    for n, k in (5, burst + over), (burst + over, 5), (burst // 4 + over, 5):
        a, b = random_integers(rng, (3, k)), random_integers(rng, (k, n))
        assert_exact(device.matmul(a, b), a, b)


@pytest.mark.parametrize("batches", [[(13,), (13,)], [(), (9,)], [(7, 1), (2,)], [(2,), (6, 1)]])
def test_batches_of_small_products(device, rng, batches):
    for m, n, k in (1, 1, 1), (2, device.config.cols + 1, 3), (3, 2, device.config.rows + 1):
        a, b = random_integers(rng, (*batches[0], m, k)), random_integers(rng, (*batches[1], k, n))
        assert_exact(device.matmul(a, b), a, b)


VIEWS = {
    "corner": lambda x: x[1:, 1:],
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1],
    "mirrored": lambda x: x[:, ::-1],
    "stepped": lambda x: x[::2, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views(device, rng, view):
    a, b = view(random_integers(rng, (33, 33))), view(random_integers(rng, (33, 33)))
    assert_exact(device.matmul(a, b), a, b)
    assert_exact(device.asarray(a) @ device.asarray(b), a, b)


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product([bool, np.int8, np.uint8], repeat=2))
)
def test_every_pair_of_dtypes_is_one_pass(device, rng, left, right):
    a, b = random_integers(rng, (7, 35), left), random_integers(rng, (35, 19), right)
    for row, extreme in enumerate([-128, 127, 255]):
        a[row], b[:, row] = np.array(extreme).astype(left), np.array(extreme).astype(right)
    with device.profile() as profile:
        assert_exact(device.matmul(a, b), a, b)
    assert (profile.passes, profile.macs, profile.bytes_written) == (1, 7 * 35 * 19, 7 * 19 * 4)


def test_any_nonzero_byte_of_a_bool_is_one(device):
    a = np.array([[0, 1, 2, 255]], np.uint8).view(bool)
    assert device.matmul(a, np.full((4, 1), 5, np.int8)).tolist() == [[15]]


def test_out_may_overlap_an_operand(device, rng):
    out = np.zeros((20, 20), np.int32)
    a = out.view(np.int8)[:, 3:23]
    a[...] = random_integers(rng, a.shape)
    before = a.copy()
    assert device.matmul(a, a.T, out=out) is out
    assert_exact(out, before, before.T)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 5, 18), (3, 18, 7)),
        ((2, 3, 5, 18), (18, 7)),
        ((5, 18), (3, 18, 7)),
        ((2, 1, 5, 18), (3, 18, 7)),
        ((3, 5, 18), (1, 1, 18, 7)),
        ((18,), (18, 7)),
        ((5, 18), (18,)),
        ((18,), (18,)),
        ((18,), (3, 18, 7)),
        ((3, 5, 18), (18,)),
        ((0, 18), (18, 7)),
        ((5, 0), (0, 7)),
        ((0, 5, 18), (1, 18, 7)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_shapes_follow_numpy(device, rng, left, right):
    a, b = random_integers(rng, left), random_integers(rng, right)
    assert_exact(device.matmul(a, b), a, b)
    assert_exact(device.asarray(a) @ device.asarray(b), a, b)


@pytest.mark.parametrize(
    ("value", "k", "dtype"),
    [
        (np.int8(-128), 131071, np.int32),
        (np.int8(-128), 131072, np.int64),
        (np.uint8(255), 33025, np.int32),
        (np.uint8(255), 33026, np.int64),
    ],
)
def test_the_deepest_int32_sum_and_the_first_that_would_wrap(backend, device, value, k, dtype):
    backend.require(2 * k)
    result = device.matmul(np.full((1, k), value), np.full((k, 2), value))
    assert result.dtype == dtype
    assert result.tolist() == [[k * int(value) ** 2] * 2]


@pytest.mark.parametrize(("largest", "dtype"), [(10**6, np.int32), (2**31 - 1, np.int64)])
def test_bias_is_exact_even_where_int32_would_wrap(device, rng, largest, dtype):
    a, b = random_integers(rng, (2, 9, 40)), random_integers(rng, (2, 40, 35))
    bias = rng.integers(-largest, largest, 35, np.int32)
    bias[:2] = largest, -largest
    assert_exact(device.matmul(a, b, bias=bias), a, b, dtype, bias)


def test_a_large_job_and_then_a_small_one(backend, device, rng):
    backend.require(600_000)
    for m, n, k in (301, 203, 707), (2, 3, 1):
        a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
        assert_exact(device.matmul(a, b), a, b)


def test_enough_unwaited_jobs_to_wrap_the_ring(shared_device, rng):
    # Checking guard bytes would wait for each job, so this goes without.
    operands = random_integers(rng, (3 * RING_ENTRIES + 1, 2, 5, 5))
    with shared_device.stream() as stream:
        products = [stream.matmul(a, b) for a, b in operands]
    for product, (a, b) in zip(products, operands, strict=True):
        assert_exact(product, a, b)


def test_results_are_operands(device, rng):
    x, first, second = (random_integers(rng, shape) for shape in [(5, 20), (20, 9), (9, 4)])
    hidden = x @ device.asarray(first)
    assert_exact(hidden @ device.asarray(second), np.asarray(hidden), second, np.int64)
    assert_exact(hidden, x, first)


@pytest.mark.parametrize(
    ("left", "right"),
    [((70, 50), (50, 45)), ((3, 2100), (2100, 2)), ((1, 3), (3, 2001)), ((2, 40, 60), (2, 60, 50))],
    ids=str,
)
def test_operands_larger_than_memory_are_streamed(cramped, rng, left, right):
    a, b = random_integers(rng, left, np.uint8), random_integers(rng, right)
    bias = rng.integers(-1000, 1000, right[-1])
    assert_exact(cramped.matmul(a, b, bias=bias), a, b, bias=bias)


def test_a_stream_of_pieces_reads_device_arrays_where_they_lie(cramped, rng):
    square, vector = random_integers(rng, (48, 48)), random_integers(rng, 48)
    tall = random_integers(rng, (150, 48))
    assert_exact(tall @ cramped.asarray(square), tall, square)
    assert_exact(cramped.asarray(square) @ tall.T, square, tall.T)
    assert_exact(tall @ cramped.asarray(vector), tall, vector)
