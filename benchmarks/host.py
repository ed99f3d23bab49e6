"""What a product costs the host: `python -m benchmarks.host time|memory URI` prints one number.

Each figure needs a fresh process, so that nothing has been compiled or allocated before it.
"""

import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import tilemac as tm
from tilemac.runtime.device import Device, launcher_of
from tilemac.tools.bench.measure import check
from tilemac.tools.operands import random_operands


def time_outside_simulator(device: Device) -> float:
    """The share of a first 512^3 product, from NumPy to NumPy, not spent waiting for the device."""
    a, b = random_operands(512, 512, 512)
    transport = launcher_of(device).driver.transport
    wait, waited = transport.wait, 0.0

    def timed_wait(*args: Any, **options: Any) -> Any:
        nonlocal waited
        start = time.perf_counter()
        try:
            return wait(*args, **options)
        finally:
            waited += time.perf_counter() - start

    with mock.patch.object(transport, "wait", timed_wait):
        start = time.perf_counter()
        product = device.matmul(a, b)
        seconds = time.perf_counter() - start
    check(device, a, b, product)
    return 1 - waited / seconds


def memory_over_idle(device: Device) -> float:
    """Peak memory for a 2048^3 product, over the idle process, in units of a, b and the result."""
    idle = _resident_bytes("VmRSS")
    a, b = random_operands(2048, 2048, 2048)
    product = device.matmul(a, b)
    peak = _resident_bytes("VmHWM")
    check(device, a, b, product)
    return (peak - idle) / (a.nbytes + b.nbytes + product.nbytes)


def _resident_bytes(name: str) -> int:
    """Linux's figure for this process: VmRSS is the present one, and VmHWM the peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(name))


if __name__ == "__main__":
    figure, uri = sys.argv[1:]
    with tm.open(uri) as opened:
        print({"time": time_outside_simulator, "memory": memory_over_idle}[figure](opened))
