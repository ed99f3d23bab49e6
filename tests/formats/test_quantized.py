import pickle
from functools import partial

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime.numerics import packed


def assert_close(product, a, weights):
    """Within what rounding the activations, the weights' values and the result can cost."""
    a, w = np.asarray(a, np.float64), np.asarray(weights, np.float64)
    slack = 2.0**-22 * np.abs(a).max(axis=-1, keepdims=True) * np.abs(w).sum(axis=0)
    assert product.dtype == np.float32
    assert product.shape == (a @ w).shape
    assert (np.abs(product - a @ w) <= slack).all()


def test_the_stored_bytes_and_scales():
    weights = tm.quantize([[14, 0], [-2, 0], [-0.7, 0]], group=2)
    assert weights._matrix().read().view(np.uint8).tolist() == [[0xF7, 0], [0x09, 0]]
    np.testing.assert_allclose(weights.scales, [[2, 0], [0.1, 0]])
    assert (weights.shape, weights.nbytes) == ((3, 2), 4 + 16)


@pytest.mark.parametrize(("bits", "largest"), [(4, 7), (8, 127)])
def test_each_weight_moves_by_at_most_half_a_step_of_its_group(rng, bits, largest):
    w = rng.standard_normal((4, 8, 5)) * 10.0 ** rng.integers(-20, 20, (4, 1, 5))
    back = np.asarray(tm.quantize(w.reshape(32, 5), bits=bits, group=8)).reshape(w.shape)
    assert (np.abs(back - w) <= np.abs(w).max(axis=1, keepdims=True) / largest * 0.5001).all()


@pytest.mark.parametrize(
    ("m", "n", "k", "group"),
    [
        (1, 7, 64, 16),
        (1, 4, 150, 6),
        (9, 3, 37, 10),
        (3, 1, 7, 2),
        (20, 11, 45, None),
        (2, 2, 1, 128),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.float16, np.float32])
def test_products(device, rng, m, n, k, group, dtype):
    a = (rng.random((m, k)) * 120 - 60 * (dtype != np.uint8)).astype(dtype)
    weights = tm.quantize(rng.standard_normal((k, n)), group=group)
    assert_close(device.matmul(a, weights), a, weights)


def test_a_device_array_is_sent_once_and_takes_any_left_shape(model, rng, monkeypatch):
    weights = pickle.loads(pickle.dumps(tm.quantize(rng.standard_normal((24, 5)), group=8)))
    w, a = model.asarray(weights), rng.standard_normal((2, 3, 24))
    assert (w.shape, w.dtype) == ((24, 5), np.float32)
    np.testing.assert_array_equal(w, np.asarray(weights))
    assert_close(np.asarray(a @ w), a, weights)
    monkeypatch.setattr(weights, "_matrix", None)
    assert_close(np.asarray(a[0, 0] @ w), a[0, 0], weights)
    assert np.asarray(a[:0] @ w).shape == (0, 3, 5)


def test_int8_precision_is_one_pass_and_takes_a_bias(model, rng):
    a = rng.integers(-126, 127, (4, 16)) / 8
    a[:, 0] = 127 / 8
    weights, out = tm.quantize(rng.standard_normal((16, 3)), group=8), np.empty((4, 3))
    with model.profile() as profile:
        tm.matmul(model.asarray(a), weights, precision="int8", bias=[1, 2, 3], out=out)
    assert (profile.passes, profile.macs) == (1, 4 * 16 * 3)
    np.testing.assert_allclose(out, a @ np.asarray(weights) + [1, 2, 3], atol=1e-4)


def test_streaming_and_several_jobs_change_nothing(model, cramped, rng, monkeypatch):
    a, w = rng.standard_normal((9, 650)), rng.standard_normal((650, 40))
    for weights in tm.quantize(w, group=200), tm.quantize(w, group=None):
        expected = model.matmul(a, weights)
        np.testing.assert_array_equal(cramped.matmul(a, weights), expected)
        with monkeypatch.context() as patch:
            patch.setattr(packed, "_JOB_BYTES", 1)
            np.testing.assert_array_equal(model.matmul(a, weights), expected)


def test_nan_and_infinity_land_as_in_numpy(model):
    a = np.array([[np.inf, 1], [2, 3], [np.nan, 0]])
    w = np.array([[7.0, -7, 0], [1, 2, 7]])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(model.matmul(a, tm.quantize(w)), a @ w)


def test_eight_bits_need_no_option_and_four_say_so(rng):
    a, w = rng.standard_normal((3, 20)), rng.standard_normal((20, 4))
    weights = tm.quantize(w, bits=8, group=7)
    with tm.open("model", config="tiny") as plain:
        assert_close(plain.matmul(a, weights), a, weights)
        for use in plain.asarray, lambda weights: plain.matmul(a, weights):
            with pytest.raises(ValueError, match=r"Config\(int4=True\)"):
                use(tm.quantize(w))


@pytest.mark.parametrize(
    ("w", "options", "error", "text"),
    [
        (np.ones(4), {}, ValueError, r"matrix, not shape \(4,\)"),
        (np.ones((4, 2)), {"bits": 3}, ValueError, "4 or 8, not 3"),
        (np.ones((4, 2)), {"group": 0}, ValueError, "not 0"),
        (np.ones((4, 2)), {"group": 3}, ValueError, "even.* not 3"),
        (np.ones((4, 2)), {"group": 2.0}, TypeError, "group must be an integer"),
        ([[1, 2], [np.nan, 3]], {}, ValueError, r"w\[1, 0\] is nan"),
        ([[1, 1e300]], {}, ValueError, r"w\[0, 1\] is 1e\+300"),
        ([[1j]], {}, TypeError, "complex128"),
    ],
)
def test_bad_arguments(w, options, error, text):
    with pytest.raises(error, match=text):
        tm.quantize(w, **options)


def test_misuse_as_an_operand(model):
    weights, a = tm.quantize(np.ones((2, 2))), np.ones((2, 2))
    for w in weights, model.asarray(weights):
        for use in model.matmul, tm.DeviceGroup([model]).matmul, partial(tm.conv2d, device=model):
            with pytest.raises(TypeError, match="only be the right operand"):
                use(w, a)
        with pytest.raises(TypeError, match="of one device's matmul"):
            tm.DeviceGroup([model]).matmul(a, w)
    with pytest.raises(TypeError, match=r"tm\.matmul\(a, w\)"):
        a @ weights
    with pytest.raises(ValueError, match="takes plain weights"):
        model.matmul(a, weights, precision="bf16")


@pytest.mark.parametrize(("k", "n"), [(0, 3), (3, 0)])
def test_empty_weights(model, k, n):
    for weights in tm.quantize(np.ones((k, n))), tm.sparsify(np.ones((k, n)), prune=True):
        assert np.asarray(weights).shape == (k, n)
        np.testing.assert_array_equal(model.matmul(np.ones((2, k)), weights), np.zeros((2, n)))
