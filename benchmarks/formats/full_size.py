"""`make bench-bf16`: [512, 4096] @ [4096, 4096] in bfloat16, on the RTL and on the model."""

import time

import ml_dtypes
import numpy as np

import tilemac as tm

from . import ALL_OPTIONS, publish

M, N, K = 512, 4096, 4096
#: Half a unit in the last place of a float32.
U = 2.0**-24


def check_bfloat16(product, a, b):
    """Compare with `model`, and with the true product of the rounded operands.

    Returns the model's seconds, and the worst error of `product` and of NumPy's own float32
    product, as multiples of U x (|a| @ |b|).
    """
    start = time.process_time()
    with tm.open("model", config=ALL_OPTIONS) as model:
        expected = model.matmul(a, b, precision="bf16")
    seconds = time.process_time() - start
    np.testing.assert_array_equal(product.view(np.uint32), expected.view(np.uint32))

    a, b = (x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in (a, b))
    true, size = a.astype(np.float64) @ b, np.abs(a).astype(np.float64) @ np.abs(b)
    ours, numpy = ((np.abs(result - true) / (U * size)).max() for result in (product, a @ b))
    if not ours <= a.shape[1]:
        raise AssertionError(f"an error of {ours} passes float32's bound of K = {a.shape[1]}")
    return seconds, ours, numpy


def main():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, dtype=np.float32) for shape in ((M, K), (K, N)))
    with tm.open("sim", config=ALL_OPTIONS) as device:
        uri, start = device.uri, time.process_time()
        with device.profile() as profile:
            product = device.matmul(a, b, precision="bf16")
        seconds = time.process_time() - start
    print(f"{profile.cycles:,} cycles in {seconds:.0f} s", flush=True)
    model_seconds, ours, numpy = check_bfloat16(product, a, b)
    rows = [
        ("Cycles", f"{profile.cycles:,}"),
        ("Share of the bf16 peak", f"{2 * profile.utilization:.2%}"),
        (f"Processor time on `{uri}`", f"{seconds:.0f} s"),
        ("Processor time on `model`", f"{model_seconds:.0f} s"),
        ("Elements whose bits equal `model`'s", f"all {product.size:,}"),
        ("Worst error", f"{ours:.2f} u"),
        ("Worst error of NumPy's float32 product", f"{numpy:.2f} u"),
        ("The bound for any float32 sum of K terms", f"{K:,} u"),
    ]
    publish("full-size", [f"[{M}, {K}] @ [{K}, {N}]", "Measured"], rows)


if __name__ == "__main__":
    main()
