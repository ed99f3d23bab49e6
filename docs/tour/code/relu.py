"""Checks the new Rectify command through every layer: on the model, and then on the RTL."""

import sys

import numpy as np

import tilemac as tm

if not hasattr(tm.Device, "matmul_relu"):
    sys.exit("there is no Device.matmul_relu yet; docs/tour/10-instruction.md adds it")

rng = np.random.default_rng(0)
a, b = rng.integers(-128, 128, (70, 21), np.int8), rng.integers(-128, 128, (21, 35), np.int8)
product = a.astype(np.int32) @ b

for uri in "model", "sim:cxxrtl":
    with tm.open(uri, config="tiny") as device:
        with device.profile() as rectified:
            np.testing.assert_array_equal(device.matmul_relu(a, b), np.maximum(product, 0))
        with device.profile() as plain:
            np.testing.assert_array_equal(device.matmul(a, b), product)
    print(f"{uri}: equal to NumPy's")
print(f"extra cycles: {rectified.cycles - plain.cycles}")
