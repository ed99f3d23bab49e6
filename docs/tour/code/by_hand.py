"""A 4 x 4 product with no runtime and no compiler: four commands, given straight to the driver."""

import numpy as np

from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_spec.commands import Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import encode

A = np.arange(16, dtype=np.int8).reshape(4, 4)
B = np.diag([1, 2, 3, -1]).astype(np.int8)
COMMANDS = [
    Load(slot=0, target=Scratchpad.ACTIVATION, local=0, length=16),
    Load(slot=1, target=Scratchpad.WEIGHT, local=0, length=16, signal=Unit.MATRIX),
    Matmul(
        wait=Unit.LOAD,
        signal=Unit.STORE,
        activation=0,
        weight=0,
        accumulator=0,
        points=4,
        activation_point_stride=4,
        depth=4,
        weight_row_stride=4,
    ),
    Store(wait=Unit.MATRIX, slot=2, accumulator=0, rows=4, columns=4, row_stride=16),
]


def open_tiny(uri):
    """A driver for the `tiny` preset, whose array is 4 x 4."""
    return Driver(connect(uri, PRESETS["tiny"]))


def run(driver, commands, inputs, shape):
    """Bind the inputs to the first slots and an int32 result to the next, and run the commands."""
    context, result = driver.context, np.zeros(shape, np.int32)
    buffers = []
    for values in *inputs, result:
        buffers.append(context.allocate(values.nbytes))
        buffers[-1].write(values)
    context.submit(context.load(commands), buffers).wait()
    buffers[-1].read(result)
    return result


if __name__ == "__main__":
    print("the first command:", encode(COMMANDS[:1]).hex(" ", 4))
    print(run(open_tiny("model"), encode(COMMANDS), [A, B], (4, 4)))
