"""Small command buffers for the `tiny` preset, and a job that checks its own result."""

from urllib.parse import quote

import numpy as np

from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import encode

#: Slot 2 = slot 0 @ slot 1, all 4 x 4.
PRODUCT = [
    Load(target=Scratchpad.ACTIVATION, local=0, length=16, slot=0),
    Load(target=Scratchpad.WEIGHT, local=0, length=16, slot=1, signal=Unit.MATRIX),
    Matmul(
        wait=Unit.LOAD,
        signal=Unit.STORE,
        activation=0,
        weight=0,
        accumulator=0,
        weight_row_stride=4,
        points=4,
        activation_point_stride=4,
        depth=4,
    ),
    Store(wait=Unit.MATRIX, slot=2, accumulator=0, columns=4, rows=4, row_stride=16),
]
UNKNOWN_OPCODE = b"\x7f".ljust(64, b"\0")


def busy_for(cycles):
    """One command that takes at least this long, and touches no memory."""
    planes = -(-cycles // 1000)
    return encode([Fill(target=Scratchpad.ACTIVATION, local=0, length=4, rows=1000, planes=planes)])


SHORTEST = encode([Fill(target=Scratchpad.ACTIVATION, local=0, length=1)])


def connect_tiny(uri, **options):
    query = "&".join(f"{name}={quote(str(value))}" for name, value in options.items())
    return connect(f"{uri}?{query}", PRESETS["tiny"])


def open_driver(uri, *, watchdog=None, **options):
    return Driver(connect_tiny(uri, **options), **({"watchdog": watchdog} if watchdog else {}))


class Product:
    """Submits a product of random operands."""

    def __init__(self, context, rng, *, commands=PRODUCT, flags=0):
        a, b = rng.integers(-128, 128, (2, 4, 4), np.int8)
        self.expected = a.astype(np.int32) @ b
        self.buffers = [context.allocate(nbytes) for nbytes in (16, 16, 64)]
        for buffer, values in zip(self.buffers, (a, b, bytes(64)), strict=True):
            buffer.write(values)
        self.fence = context.submit(context.load(encode(commands)), self.buffers, flags)

    def result(self):
        result = np.empty((4, 4), np.int32)
        self.buffers[2].read(result)
        return result

    def check(self):
        self.fence.wait()
        np.testing.assert_array_equal(self.result(), self.expected)
