"""Float products on an array that only multiplies bytes: accuracy is paid for in passes."""

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
a = rng.normal(size=(8, 96)).astype(np.float32)
b = rng.normal(size=(96, 32)).astype(np.float32)
true = a.astype(np.float64) @ b
size = np.abs(a).astype(np.float64) @ np.abs(b)

with tm.open() as device:
    for precision, limit in ("int8", 0.02), (None, 4 * np.finfo(np.float32).eps):
        with device.profile() as profile:
            c = device.matmul(a, b, precision=precision)
        error = (np.abs(c - true) / size).max()
        assert error <= limit
        print(f"precision={precision!s:5} error {error:.1e} of |a| @ |b|  {profile}")
