"""`make bench-formats`: each format's cycles on the RTL, with every result checked."""

import numpy as np

import tilemac as tm

from . import ALL_OPTIONS, publish
from .full_size import check_bfloat16


def measure(device, a, b, **options):
    with device.profile() as profile:
        product = device.matmul(a, b, **options)
    return product, profile.cycles


def exact_cycles(device, a, b):
    product, cycles = measure(device, a, b)
    np.testing.assert_array_equal(product, a.astype(np.float64) @ np.asarray(b))
    return cycles


def cubes(device, rng):
    a, b = rng.integers(-128, 128, (2, 512, 512), dtype=np.int8)
    dense = exact_cycles(device, a, b)
    yield "512x512x512, int8", dense, "", ""
    sparse = exact_cycles(device, a, tm.sparsify(b, prune=True))
    yield "512x512x512, 2:4 sparse", sparse, f"{sparse / dense:.3f} of int8", "at most 0.55"

    a, b = rng.standard_normal((2, 512, 512), dtype=np.float32)
    product, cycles = measure(device, a, b, precision="bf16")
    check_bfloat16(product, a, b)
    peak = ALL_OPTIONS.rows * ALL_OPTIONS.cols // 2
    share = f"{512**3 / (cycles * peak):.1%} of {peak} MACs a cycle"
    yield "512x512x512, bf16", cycles, share, "at least 95%"


def one_row(device, rng):
    x, w = (rng.integers(-128, 128, (rows, 4096), dtype=np.int8) for rows in (1, 4096))
    dense = exact_cycles(device, x, w)
    yield "1x4096x4096, int8", dense, "", ""
    floats = rng.standard_normal(x.shape, dtype=np.float32)
    for a, group in (x, 128), (floats, 128), (floats, 32):
        weights = tm.quantize(w, bits=4, group=group)
        product, cycles = measure(device, a, weights)
        true = a.astype(np.float64) @ np.asarray(weights)
        np.testing.assert_allclose(product, true, rtol=0, atol=1e-6 * np.abs(true).max())
        name = f"1x4096x4096, {a.dtype} by 4 bits in groups of {group}"
        yield name, cycles, f"{cycles / dense:.3f} of int8", "at most 0.6"


def main():
    rng = np.random.default_rng(0)
    with tm.open("sim", config=ALL_OPTIONS) as device:
        measured = [*cubes(device, rng), *one_row(device, rng)]
    rows = [(name, f"{cycles:,}", *rest) for name, cycles, *rest in measured]
    publish("cycles", ["M x N x K", "Cycles", "Reached", "Aim"], rows)


if __name__ == "__main__":
    main()
