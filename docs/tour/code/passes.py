"""The array multiplies only 8-bit integers. The runtime makes every other dtype out of those."""

import numpy as np

import tilemac as tm

a, b = np.random.default_rng(0).uniform(-100, 100, (2, 16, 16))

with tm.open("model") as device:
    for dtype, scale in (np.int8, 1), (np.int16, 300), (np.float32, 1):
        left, right = (a * scale).astype(dtype), (b * scale).astype(dtype)
        with device.profile() as profile:
            c = device.matmul(left, right)
        exact = left.astype(np.float64) @ right.astype(np.float64)
        error = np.abs(c - exact).max() / np.abs(exact).max()
        print(f"{left.dtype} gives {c.dtype}; passes: {profile.passes}; error: {error:.0e}")
