"""Exercise 2: run four filters of eight taps along a signal, with one Matmul."""

import numpy as np
from by_hand import open_tiny, run

from tilemac_spec.commands import Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode

# Change only this command. As it stands, it multiplies a 25 x 4 matrix by a 4 x 4 one.
filtering = Matmul(
    wait=Unit.LOAD,
    signal=Unit.STORE,
    activation=0,
    weight=0,
    accumulator=0,
    points=25,
    activation_point_stride=4,
    depth=4,
    weight_row_stride=4,
)
commands = [
    Load(slot=0, target=Scratchpad.ACTIVATION, local=0, length=32),
    Load(slot=1, target=Scratchpad.WEIGHT, local=0, length=32, signal=Unit.MATRIX),
    filtering,
    Store(wait=Unit.MATRIX, slot=2, accumulator=0, rows=25, columns=4, row_stride=16),
]

rng = np.random.default_rng(2)
signal, taps = rng.integers(-128, 128, 32, np.int8), rng.integers(-128, 128, (8, 4), np.int8)
expected = np.stack([np.correlate(signal.astype(np.int32), one) for one in taps.T], axis=1)
for uri in "model", "sim:probe":
    filtered = run(open_tiny(uri), encode(commands), [signal, taps], (25, 4))
    np.testing.assert_array_equal(filtered, expected)
print("solved")
