"""Runs one product on a device, checks its result, and reports what it cost."""

import time
from dataclasses import dataclass

import numpy as np

from ...errors import TilemacError
from ...runtime.device import Device
from ...runtime.limits import check_fits_host
from ..operands import random_operands
from .shapes import Shape


@dataclass(frozen=True)
class Measurement:
    """The cost of one product. What depends on counted cycles is None on `model`."""

    shape: Shape
    cycles: int | None
    estimated_cycles: int
    utilization: float | None
    #: The shape's bound over its cycles, and the same with n and k rounded up to whole tiles.
    share_of_bound: float | None
    share_of_padded_bound: float | None
    bytes_read: int
    bytes_written: int
    #: Cycles for each second of this process's processor time, compiling included.
    cycles_per_second: float | None
    counters: dict[str, int]


def check(device: Device, a: np.ndarray, b: np.ndarray, product: np.ndarray) -> None:
    """Refuse to report on a product that is not exact."""
    # These sums stay far below 2**53, so float64 is exact, and much faster than integers.
    if wrong := np.count_nonzero(product != a.astype(np.float64) @ b.astype(np.float64)):
        raise TilemacError(f"{device.uri} got {wrong} elements of {a.shape} @ {b.shape} wrong")


def measure(device: Device, shape: Shape) -> Measurement:
    """Time a product whose operands start, and whose result ends, in device memory."""
    m, n, k = shape
    # The check holds each matrix again as float64.
    check_fits_host(10 * (m * k + k * n) + 16 * m * n, f"measuring {shape}")
    a, b = random_operands(m, n, k)
    left, right = device.asarray(a), device.asarray(b)
    start = time.process_time()
    with device.profile() as profile:
        product = device.matmul(left, right)
    seconds = time.process_time() - start
    check(device, a, b, np.asarray(product))

    cycles, config = profile.cycles, device.config
    return Measurement(
        shape=shape,
        cycles=cycles,
        estimated_cycles=profile.estimated_cycles,
        utilization=profile.utilization,
        share_of_bound=shape.bound(config) / cycles if cycles else None,
        share_of_padded_bound=shape.padded(config).bound(config) / cycles if cycles else None,
        bytes_read=profile.bytes_read,
        bytes_written=profile.bytes_written,
        cycles_per_second=cycles / seconds if cycles and seconds else None,
        counters=dict(profile.counters),
    )
