"""Weights that stay on the device, and why one row at a time wastes the array."""

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
weights = rng.integers(-128, 128, (256, 256), dtype=np.int8)

with tm.open() as device:
    w = device.asarray(weights)  # The only time that the weights cross to the device.
    for rows in 1, 16, 128:
        x = rng.integers(0, 256, (rows, 256), dtype=np.uint8)
        with device.profile() as profile:
            y = x @ w  # A DeviceArray: the result stays on the device too.
        assert np.array_equal(np.asarray(y), x.astype(np.int32) @ weights)
        # Each weight is read from memory once, however many rows then pass through it.
        print(f"{rows:4} rows: {profile.macs / profile.bytes_read:5.1f} MACs a byte  {profile}")
