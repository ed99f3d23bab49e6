import itertools

import ml_dtypes
import numpy as np
import pytest

import tilemac as tm


def values(rng, shape, dtype):
    if np.dtype(dtype).kind in "fV":
        return rng.standard_normal(shape).astype(dtype)
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(low, high, shape, dtype, endpoint=True)


def two_of_four(rng, shape, dtype):
    """Each four along K have two values, or now and then fewer."""
    *batch, k, n = shape
    ranks = rng.random((*batch, -(-k // 4), 4, n)).argsort(axis=-2).reshape(*batch, -1, n)
    kept = (ranks[..., :k, :] < 2) & (rng.random(shape) < 0.9)
    return np.where(kept, values(rng, shape, dtype), np.zeros((), dtype))


def test_the_stored_bytes():
    weights = tm.sparsify(np.int8([[0, 5, 0, 6, 7, 0, 8, 0]]).T)
    assert weights._matrix().read().view(np.uint8).T.tolist() == [[0b10_00_11_01, 5, 6, 7, 8]]
    assert (weights.shape, weights.dtype, weights.nbytes) == ((8, 1), np.int8, 5)


def test_every_pattern_is_exact(device):
    fours = [four for four in itertools.product((0, 1), repeat=4) if sum(four) <= 2]
    w = np.int8([[*a, *b] for a in fours for b in fours]).T * np.int8([-128, 127] * 4)[:, None]
    np.testing.assert_array_equal(device.matmul(np.eye(8, dtype=np.int8), tm.sparsify(w)), w)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 4, 3), (2, 7, 17), (33, 10, 70), (3, 2, 301)])
@pytest.mark.parametrize(
    "dtypes", [(np.int8, np.int8), (np.uint8, np.uint8), (np.int8, bool), (np.int16, np.int32)]
)
def test_integer_products_are_exact(device, rng, shape, dtypes):
    m, n, k = shape
    a, w = values(rng, (m, k), dtypes[0]), two_of_four(rng, (k, n), dtypes[1])
    np.testing.assert_array_equal(device.matmul(a, tm.sparsify(w)), a.astype(np.int64) @ w)


def test_a_stack_of_small_products_is_exact(device, rng):
    a, w = values(rng, (24, 2, 11), np.uint8), two_of_four(rng, (24, 11, 4), np.int8)
    np.testing.assert_array_equal(device.matmul(a, tm.sparsify(w)), a.astype(np.int64) @ w)


@pytest.mark.parametrize("precision", [None, "int8"])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_float_products_equal_the_dense_ones(model, rng, precision, dtype):
    a, w = values(rng, (2, 5, 22), dtype), two_of_four(rng, (2, 22, 4), dtype)
    a[0, 0, 0] = np.inf
    products = (model.matmul(a, b, precision=precision) for b in (tm.sparsify(w), w))
    np.testing.assert_array_equal(*(product.view(np.uint16) for product in products))


def test_stacks_bias_device_arrays_and_streaming(model, cramped, rng):
    a, w = values(rng, (3, 1, 9, 403), np.int8), two_of_four(rng, (2, 403, 50), np.int8)
    expected = a.astype(np.int32) @ w + np.arange(50)
    for device in model, cramped:
        weights = device.asarray(model.asarray(tm.sparsify(w)))
        np.testing.assert_array_equal(weights, w)
        np.testing.assert_array_equal(device.matmul(a, weights, bias=np.arange(50)), expected)


def test_a_depth_that_could_wrap_is_cut_between_blocks(rng):
    a, w = np.full(70_001, 255, np.uint8), two_of_four(rng, (70_001, 1), np.uint8)
    with tm.open("model", config=tm.Config(sparse=True)) as device:
        assert device.matmul(a, tm.sparsify(w)) == a.astype(np.int64) @ w


def test_the_first_crowded_group_is_named():
    w = np.zeros((2, 11, 5), np.int8)
    w[1, 4:7, 3] = w[1, 8:, 0] = 1
    with pytest.raises(ValueError, match=r"w\[4:8, 3\] has 3 values .* first of 2 .*prune=True"):
        tm.sparsify(w[1])
    w[1, 4] = 0
    with pytest.raises(ValueError, match=r"w\[1, 8:11, 0\]"):
        tm.sparsify(w)


@pytest.mark.parametrize(
    ("column", "pruned"),
    [
        (np.int8([127, -128, 5, 127, 1, 2, 3]), [127, -128, 0, 0, 0, 2, 3]),
        (np.array([2**62, 2**62 + 1, 0, -(2**62) - 1]), [0, 2**62 + 1, 0, -(2**62) - 1]),
        (np.array([1, np.nan, -3, 2]), [0, np.nan, -3, 0]),
        (np.array([1, 256, 2, 3], ">i2"), [0, 256, 0, 3]),
    ],
)
def test_pruning_keeps_the_two_largest(column, pruned):
    before = column.copy()
    np.testing.assert_array_equal(np.ravel(tm.sparsify(column[:, None], prune=True)), pruned)
    np.testing.assert_array_equal(column, before)


def test_refusals():
    with pytest.raises(ValueError, match=r"not shape \(4,\)"):
        tm.sparsify(np.zeros(4))
    with pytest.raises(ValueError, match=r"Config\(sparse=True\)"):
        tm.matmul([1], tm.sparsify([[1]]), device="model")
