"""Exercise 1: add the missing tokens."""

import numpy as np
from by_hand import open_tiny, run

from tilemac_spec.commands import Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode

LOAD, MATRIX, STORE = Unit
ACTIVATIONS = {"slot": 0, "target": Scratchpad.ACTIVATION, "local": 0, "length": 16}
PRODUCT = {"activation": 0, "weight": 0, "accumulator": 0, "points": 4, "depth": 4}
PRODUCT |= {"activation_point_stride": 4, "weight_row_stride": 4}
RESULT = {"slot": 2, "accumulator": 0, "rows": 4, "columns": 4, "row_stride": 16}

# Both halves of `a` use the same scratchpad bytes, and the same accumulator rows.
commands = [
    Load(slot=1, target=Scratchpad.WEIGHT, local=0, length=16),
    Load(**ACTIVATIONS, offset=0, signal=MATRIX),
    Matmul(**PRODUCT, wait=LOAD, signal=STORE),
    Store(**RESULT, offset=0, wait=MATRIX),
    Load(**ACTIVATIONS, offset=16, signal=MATRIX),
    Matmul(**PRODUCT, wait=LOAD, signal=STORE),
    Store(**RESULT, offset=64, wait=MATRIX),
]

rng = np.random.default_rng(1)
a, b = rng.integers(-128, 128, (8, 4), np.int8), rng.integers(-128, 128, (4, 4), np.int8)
for uri in "model", "sim:probe":
    c = run(open_tiny(uri), encode(commands), [a, b], (8, 4))
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
print("solved")
