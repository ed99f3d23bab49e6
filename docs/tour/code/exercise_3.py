"""Exercise 3: a kernel for a @ b + x @ y that writes its result once."""

import numpy as np
from by_hand import open_tiny, run

from tilemac.compiler.passes.lower import lower
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type, View

SHAPES = [(6, 10), (10, 5), (6, 3), (3, 5)]
a, b, x, y = (View(slot, 0, *shape, shape[1], Type.INT8) for slot, shape in enumerate(SHAPES))
c = View(4, 0, 6, 5, 20, Type.INT32)

kernel = Kernel()
sums = kernel.dot(kernel.load(a), kernel.load(b))
kernel.store(c, sums)

rng = np.random.default_rng(3)
inputs = [rng.integers(-128, 128, shape, np.int8) for shape in SHAPES]
expected = inputs[0].astype(np.int32) @ inputs[1] + inputs[2].astype(np.int32) @ inputs[3]
for uri in "model", "sim:probe":
    driver = open_tiny(uri)
    result = run(driver, lower(kernel, driver.config).commands, inputs, (6, 5))
    np.testing.assert_array_equal(result, expected)
    assert driver.counters()["bytes_written"] == expected.nbytes, "store the result only once"
print("solved")
