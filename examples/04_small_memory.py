"""A product larger than the memory it runs in, as on a small board, is streamed in pieces."""

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
a, b = rng.integers(-128, 128, (2, 128, 128), dtype=np.int8)

with tm.open() as device:
    for memory in "128KiB", "16KiB":
        # A context is a Device with memory of its own, and the hardware keeps it inside that.
        with device.context(memory=memory) as context, context.profile() as profile:
            c = context.matmul(a, b)
        assert np.array_equal(c, a.astype(np.int32) @ b)
        print(f"{memory:>7}: read {profile.bytes_read:7,} bytes  {profile}")
