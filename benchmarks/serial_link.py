"""What a board's serial link costs, in simulated time: `python -m benchmarks.serial_link [BOARD]`.

The board runs at four clocks a bit, so its own work counts for several times what it really takes.
The host's own time is not counted.
"""

import sys

import numpy as np

from tests.conformance.oracle import assert_exact, random_integers
from tests.transport.serial.lines import SimulatedLine
from tilemac.runtime.device import launcher_of
from tilemac_spec.link import BITS_PER_BYTE

#: An FTDI adapter's delay on Linux, where tilemac can lower it, and by default.
LATENCIES = (0.001, 0.016)
BULK_BYTES = 16384
#: (M, K, N, whether the weights are already on the board)
PRODUCTS = [(16, 16, 16, False), (64, 64, 64, False), (1, 128, 128, False), (1, 128, 128, True)]


def measure(line, bulk_bytes: int, line_rate: float, round_trip: float) -> None:
    """Print the times on a simulated link, whose wire carries `line_rate` bytes a second."""
    rng = np.random.default_rng(0)
    last = 0.0

    def lap() -> float:
        nonlocal last
        seconds, last = line.seconds - last, line.seconds
        return seconds

    transport, data = line.transport(), rng.bytes(bulk_bytes)
    transport.read_memory(0, memoryview(bytearray(1)))  # SDRAM takes a while to start.
    lap()
    transport.write_memory(0, data)
    transport.channel.finish()
    times = {"write": lap()}
    transport.read_memory(0, memoryview(back := bytearray(bulk_bytes)))
    assert back == data
    for name, seconds in (times | {"read": lap()}).items():
        share, rate = bulk_bytes / line_rate / (seconds - round_trip), bulk_bytes / seconds / 1e6
        print(f"  {name} {bulk_bytes} bytes: {rate:.3g} MB/s; once begun, {share:.1%} of the line")

    with line.device() as device:
        print(f"  open: {1000 * lap():.2f} ms")
        for m, k, n, resident in PRODUCTS:
            a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
            weights = device.asarray(b) if resident else b
            # The first call also sends the commands, which later ones find on the board.
            device.matmul(a, weights)
            launcher_of(device).driver.transport.channel.finish()
            lap()
            result = np.asarray(device.matmul(a, weights))
            seconds = lap()
            assert_exact(result, a, b)
            what = f"{m} x {k} x {n}" + ", weights on the board" * resident
            print(f"  {what}: {1000 * seconds:.2f} ms; {2 * m * k * n / seconds / 1e6:.2f} MOPS")


if __name__ == "__main__":
    board = sys.argv[1] if sys.argv[1:] else "ulx3s-85f"
    for latency in LATENCIES:
        print(f"{board}, with {1000 * latency:g} ms of latency")
        line = SimulatedLine(board, latency=latency)
        measure(line, BULK_BYTES, line.baud / BITS_PER_BYTE, latency)
