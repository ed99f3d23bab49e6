"""Queue products without waiting for them, and time them by the device's own clock."""

import itertools

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
operands = [rng.integers(-128, 128, (side, side), dtype=np.int8) for side in (16, 48, 96)]

with tm.open() as device:
    with device.stream() as stream:
        events, squares = [stream.record()], []
        for a in operands:
            squares.append(stream.matmul(a, a))  # Returns as soon as the doorbell has rung.
            events.append(stream.record())

    for a, square, (start, end) in zip(operands, squares, itertools.pairwise(events), strict=True):
        assert np.array_equal(square, a.astype(np.int32) @ a)
        if end.timestamp is None:
            print(f"{a.shape}: exact; {device.uri} has no clock")
        else:
            print(f"{a.shape}: exact, {end.timestamp - start.timestamp:,} cycles between events")
