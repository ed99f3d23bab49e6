"""Exercise 5: make the accumulators saturate. Edit hw/tilemac_hw/engine/accumulators.py."""

import numpy as np
from by_hand import open_tiny, run

from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode

# Taps with no stride repeat one pass, and the zero points stretch each operand to 255.
commands = [
    Fill(target=Scratchpad.ACTIVATION, local=0, length=4, value=127),
    Fill(target=Scratchpad.ACTIVATION, local=4, length=4, value=-128),
    Load(slot=0, target=Scratchpad.WEIGHT, local=0, length=4, signal=Unit.MATRIX),
]
PASSES = {"taps_x": 250, "taps_y": 34, "depth": 4, "points": 1, "weight_row_stride": 0}
PASSES |= {"weight": 0, "weight_zero": -128}
commands += [
    Matmul(**PASSES, activation=0, activation_zero=-128, accumulator=0, wait=Unit.LOAD),
    Matmul(**PASSES, activation=4, activation_zero=127, accumulator=1, signal=Unit.STORE),
    Store(wait=Unit.MATRIX, slot=1, accumulator=0, rows=2, columns=4, row_stride=16),
]

weights = np.array([127, 100, -127, -128], np.int8)
exact = np.outer([255, -255], weights.astype(np.int64) + 128) * 4 * 250 * 34
totals = run(open_tiny("sim:probe"), encode(commands), [weights], (2, 4))
np.testing.assert_array_equal(totals, np.clip(exact, -(2**31), 2**31 - 1))
print("solved")
