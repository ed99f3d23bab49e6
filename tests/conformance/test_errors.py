"""Misuse gets a message that names the cause, and leaves the device working."""

import numpy as np
import pytest

import tilemac as tm

from .oracle import assert_exact

A, B = np.arange(6, dtype=np.int8).reshape(2, 3), np.arange(12, dtype=np.int8).reshape(3, 4)
WIDE = 10 ** np.random.default_rng(0).uniform(-150, 150, (16, 16))

MISUSE = {
    "inner": ((A, A), {}, ValueError, r"\(2, 3\) and \(2, 3\).* 3 and 2"),
    "batch": (([A, A], [B, B, B]), {}, ValueError, r"\(2,\) and \(3,\), do not broadcast"),
    "scalar": ((A, 2), {}, ValueError, r"\(2, 3\) and \(\)"),
    "ragged": (([[1, 2], [3]], B), {}, ValueError, "inhomogeneous"),
    "complex": ((A * 1j, B), {}, TypeError, "left operand has dtype complex128"),
    "object": ((A, B.astype(object)), {}, TypeError, "right operand has dtype object"),
    "text": ((A, B.astype(str)), {}, TypeError, "right operand has dtype <U"),
    "time": ((A.astype("m8[s]"), B), {}, TypeError, "timedelta64"),
    "masked": ((np.ma.masked_equal(A, 1), B), {}, TypeError, "masked array"),
    "precision": ((A, B), {"precision": "fp8"}, ValueError, "'int8' or 'float32', not 'fp8'"),
    "bias shape": ((A, B), {"bias": [1, 2]}, ValueError, r"shape \(2,\).*\(4,\)"),
    "bias float": ((A, B), {"bias": 0.5}, TypeError, "float64 bias"),
    "bias complex": ((A, B), {"bias": 1j}, TypeError, "bias has dtype complex128"),
    "out shape": ((A, B), {"out": np.empty((4, 2))}, ValueError, r"\(4, 2\).*\(2, 4\)"),
    "out dtype": ((A / 2, B), {"out": np.empty((2, 4), int)}, TypeError, "int64.*float64"),
    "out list": ((A, B), {"out": []}, TypeError, "NumPy array, not list"),
    "out frozen": ((A, B), {"out": np.broadcast_to(0, (2, 4))}, ValueError, "read-only"),
    "passes": ((WIDE, WIDE), {}, ValueError, "limit is 1,024.*'float32'.*'int8'"),
}


@pytest.mark.parametrize(("operands", "options", "error", "message"), MISUSE.values(), ids=MISUSE)
def test_misuse(device, operands, options, error, message):
    with pytest.raises(error, match=message):
        device.matmul(*operands, **options)
    assert_exact(device.matmul(A, B), A, B)


def test_a_failed_product_leaves_out_as_it_was(device):
    out = np.full((16, 16), 7.0)
    with pytest.raises(ValueError, match="passes"):
        device.matmul(WIDE, WIDE, out=out)
    assert (out == 7).all()


def test_a_closed_device_and_its_arrays(backend):
    with backend.open() as device:
        arrays = [device.asarray(B), device.asarray(B / 2)]
        stream = device.stream()
        context = device.context(memory=4096) if device.config.contexts > 1 else device
    device.close()
    uses = [device.info, device.stream, device.synchronize, stream.record, context.info]
    uses += [lambda: device.matmul(A, B), lambda: device.asarray(A / 2), device.profile().__enter__]
    for array in arrays:
        uses += [array.__array__, lambda array=array: A @ array]
    for use in uses:
        with pytest.raises(ValueError, match="is closed"):
            use()


def test_an_unknown_option(backend):
    with pytest.raises(ValueError, match="unknown option 'colour'"):
        with backend.open(options="?colour=red"):
            pass


def test_an_array_too_large_for_the_device(cramped):
    with pytest.raises(tm.OutOfDeviceMemory, match=r"no room.* 7,168 are free"):
        cramped.asarray(np.zeros((128, 128), np.int8))
    assert_exact(A @ cramped.asarray(B), A, B)
