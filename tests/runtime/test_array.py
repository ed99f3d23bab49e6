import numpy as np
import pytest

import tilemac as tm
from tests.conformance.oracle import assert_exact

A = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)


def test_every_spelling_runs_on_the_device(device):
    w = device.asarray(A)
    with device.profile() as profile:
        left = [A.T @ w, np.matmul(A.T, w), tm.matmul(A.T, w), device.asarray(A.T) @ w]
        right = [w @ A.T, np.matmul(w, A.T), np.linalg.matmul(w, A.T)]
        from_list = A.T.tolist() @ w
    assert profile.passes == 8
    assert all(isinstance(product, tm.DeviceArray) for product in [*left, *right, from_list])
    for product in left:
        assert_exact(product, A.T, A)
    for product in right:
        assert_exact(product, A, A.T)
    assert_exact(from_list, A.T, A, np.int64)


def test_np_matmul_takes_out(device):
    out = np.empty((3, 3), np.float32)
    assert np.matmul(device.asarray(A), A.T, out=out) is out
    assert_exact(out, A, A.T, np.float32)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i4", "f4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 17)])
def test_an_array_is_a_copy_both_ways(device, rng, dtype, shape):
    values = np.asarray(rng.integers(0, 99, shape), dtype)
    original = values.copy()
    array = device.asarray(values)
    values[...] = 0
    np.asarray(array)[...] = 0
    assert (array.shape, array.ndim, array.size) == (shape, values.ndim, values.size)
    assert array.dtype == np.asarray(array).dtype == values.dtype.newbyteorder("=")
    assert array.device is device and device.asarray(array) is array
    np.testing.assert_array_equal(array, original)


def test_two_vectors_give_a_numpy_scalar(device):
    assert repr(device.matmul(A[0], A[0])) == "np.int32(86)"


def test_element_wise_work_happens_in_numpy(device):
    w = device.asarray(A)
    assert type(w + 1) is np.ndarray
    np.testing.assert_array_equal(np.maximum(w, 0), np.maximum(A, 0))
    np.testing.assert_array_equal(np.concatenate([w, A]), np.concatenate([A, A]))
    assert (w == A).all() and np.sum(w) == A.sum()
    assert not device.asarray([0])


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda w: np.dot(A.T, w), TypeError, "np.dot would multiply a DeviceArray on the host"),
        (lambda w: np.einsum("ij,ij", w, A), TypeError, "np.einsum would"),
        (lambda w: np.vecdot(w, A), TypeError, "np.vecdot would"),
        (lambda w: np.matmul(w, A.T, dtype="i8"), TypeError, "takes no dtype="),
        (lambda w: np.add(A, 1, out=w), TypeError, "cannot be changed"),
        (lambda w: np.add.at(w, 0, 1), TypeError, "cannot be changed"),
        (lambda w: tm.matmul(w, A.T, out=w), TypeError, "NumPy array, not DeviceArray"),
        (lambda w: np.asarray(w, copy=False), ValueError, "without a copy"),
    ],
)
def test_misuse(device, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(device.asarray(A))
