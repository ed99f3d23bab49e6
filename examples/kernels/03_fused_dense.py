"""A dense layer as one kernel, against the same steps as three.

Fused, each block of sums goes from the accumulators through the vector unit and out as bytes.
Unfused, it goes to memory and back twice, as int32.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl

BM, BN, BK = 32, 64, 128
ZERO_POINT = -100


def corner():
    return tl.program_id(0) * BM, tl.program_id(1) * BN


def product(x, w):
    m, n = corner()
    acc = tl.zeros((BM, BN))
    for k in range(0, x.shape[1], BK):
        acc += tl.dot(tl.load(x, (m, k), (BM, BK)), tl.load(w, (k, n), (BK, BN)))
    return acc


def row(values):
    """One value for each of this block's columns. It broadcasts down the block."""
    return tl.load(values, corner()[1], BN)


def activate(sums, multipliers, shifts):
    y = tl.requantize(sums, row(multipliers), ZERO_POINT, shift=row(shifts))
    return tl.maximum(y, ZERO_POINT)  # ReLU: the zero point stands for 0.


@tm.jit
def dense(x, w, bias, multipliers, shifts, y):
    tl.store(y, corner(), activate(product(x, w) + row(bias), multipliers, shifts))


@tm.jit
def add_bias(sums, bias):
    tl.store(sums, corner(), tl.load(sums, corner(), (BM, BN)) + row(bias))


@tm.jit
def finish(sums, multipliers, shifts, y):
    tl.store(y, corner(), activate(tl.load(sums, corner(), (BM, BN)), multipliers, shifts))


rng = np.random.default_rng(0)
M, N, K = 120, 250, 128
x = rng.integers(-128, 128, (M, K), dtype=np.int8)
w = rng.integers(-128, 128, (K, N), dtype=np.int8)
bias = rng.integers(-20_000, 20_000, N, dtype=np.int32)
scales = rng.uniform(0.001, 0.002, N).astype(np.float32)
multipliers, shifts = tl.fixed_point(scales)

real = np.maximum(x.astype(np.float64) @ w + bias, 0) * scales
expected = np.minimum(np.rint(real) + ZERO_POINT, 127)

grid = tm.cdiv(M, BM), tm.cdiv(N, BN)
y, y_in_steps = np.empty((2, M, N), np.int8)
with tm.open() as device:
    with device.profile() as fused:
        dense[grid](x, w, bias, multipliers, shifts, y, device=device)
    with device.profile() as unfused:
        sums = device.asarray(x) @ w  # A DeviceArray, so it stays there between the steps.
        add_bias[grid](sums, bias)
        finish[grid](sums, multipliers, shifts, y_in_steps)
assert np.array_equal(y, expected) and np.array_equal(y_in_steps, expected)

for name, profile in ("fused", fused), ("unfused", unfused):
    cycles = f"{profile.cycles:,}" if profile.cycles else f"about {profile.estimated_cycles:,}"
    print(f"{name:8} {profile.bytes_read + profile.bytes_written:9,} bytes moved  {cycles} cycles")
