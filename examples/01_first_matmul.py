"""One int8 product on the simulated RTL, and what it cost.

Set TILEMAC_DEVICE to run any of these examples elsewhere, such as on `model`.
"""

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
# No size need be a multiple of the array's side.
a = rng.integers(-128, 128, (100, 200), dtype=np.int8)
b = rng.integers(-128, 128, (200, 75), dtype=np.int8)

with tm.open() as device:
    with device.profile() as profile:
        c = device.matmul(a, b)
    print(device)

# NumPy's own a @ b would wrap at 8 bits. The device sums into int32.
assert c.dtype == np.int32
assert np.array_equal(c, a.astype(np.int32) @ b)
print(profile)
