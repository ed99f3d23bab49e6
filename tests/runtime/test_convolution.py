import numpy as np
import pytest

import tilemac as tm

X, W = np.ones((1, 5, 6, 4), np.int8), np.ones((3, 3, 4, 2), np.int8)


@pytest.fixture(scope="module")
def device():
    with tm.open("model", config="tiny") as device:
        yield device


@pytest.mark.parametrize(
    ("options", "corners"),
    [
        ({"padding": "valid"}, (3, 4, 9, 9)),
        ({"padding": "SAME"}, (5, 6, 4, 4)),
        ({"padding": "same", "stride": 2}, (3, 3, 6, 4)),
        ({"padding": [0, 1]}, (3, 6, 6, 6)),
        ({"padding": np.array([[0, 1], [2, 0]]), "stride": np.int8(1)}, (4, 6, 3, 6)),
    ],
)
def test_forms_of_padding(device, options, corners):
    y = tm.conv2d(X, W, device=device, **options)[0, :, :, 0] // 4
    assert (*y.shape, y[0, 0], y[-1, -1]) == corners


@pytest.mark.parametrize("dtype", ["i1", "f4"])
@pytest.mark.parametrize(
    ("x", "w", "shape"),
    [
        (X[:0], W, (0, 3, 4, 2)),
        (X, W[..., :0], (1, 3, 4, 0)),
        (X[..., :0], W[:, :, :0], (1, 3, 4, 2)),
    ],
)
def test_empty_dimensions(device, dtype, x, w, shape):
    y = tm.conv2d(x.astype(dtype), w, bias=3, device=device)
    np.testing.assert_array_equal(y, np.full(shape, 3, dtype.replace("i1", "i4")), strict=True)


def test_a_sum_that_could_wrap_is_int64(device):
    y = tm.conv2d(X, W, bias=2**31 - 1, device=device)
    assert (y.dtype, y.max()) == (np.int64, 2**31 + 35)


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_weights_on_the_device_are_sent_once(device, monkeypatch, dtype):
    w = device.asarray(np.ones((3, 3, 4, 200), dtype))
    first = tm.conv2d(X[:, :3, :3], w)
    sent, transport = [], device._driver.transport
    write = transport.write_memory
    monkeypatch.setattr(
        transport, "write_memory", lambda at, data: (sent.append(len(data)), write(at, data))
    )
    second = tm.conv2d(2 * X[:, :3, :3], w)
    assert isinstance(second, tm.DeviceArray)
    assert (np.unique(first), np.unique(second)) == (36, 72)
    assert sum(sent) < 300


def test_many_shapes_of_image_do_not_fill_the_memory(device):
    w, free = device.asarray(np.ones((1, 1, 64, 64), np.int8)), []
    for width in range(1, 13):
        assert np.unique(tm.conv2d(np.ones((1, 1, width, 64), np.int8), w)) == 64
        free.append(device.info()["free_bytes"])
    assert free[6] > free[7] == free[-1]


@pytest.mark.parametrize(
    ("x", "w", "options", "error", "message"),
    [
        (X[0], W, {}, ValueError, r"batch, height, width, channels\], not of shape \(5, 6, 4\)"),
        (X, W[0], {}, ValueError, "w must be"),
        (X.transpose(0, 3, 1, 2), W, {}, ValueError, "has 6 channels.* takes 4.* come last"),
        (X, W[:, :, :1], {"groups": 4}, ValueError, "2 output channels, which 4 groups"),
        (X, W, {"stride": 0}, ValueError, "stride must be at least 1, not 0"),
        (X, W, {"stride": 1.5}, TypeError, "stride takes whole numbers, not 1.5"),
        (X, W, {"padding": -1}, ValueError, "padding must be at least 0"),
        (X, W, {"padding": (1, 1, 1, 1)}, ValueError, "one value or two"),
        (X, W, {"padding": "full"}, ValueError, "'same' or 'valid', not 'full'"),
        (X, W, {"dilation": 3}, ValueError, "spans 7 x 7 does not fit an image of 5 x 6"),
        (X, W, {"bias": [1, 2, 3]}, ValueError, r"must be \(2,\)"),
        (X, W, {"bias": 0.5}, TypeError, "cannot take a float64 bias"),
        (X, W.astype("c8"), {}, TypeError, "w has dtype complex64"),
        (X, W, {"padding": 10**7}, MemoryError, "host memory"),
    ],
)
def test_misuse_names_the_cause(device, x, w, options, error, message):
    with pytest.raises(error, match=message):
        tm.conv2d(x, w, device=device, **options)
