"""A matrix product, what its block sizes cost, and how to have them chosen."""

import numpy as np

import tilemac as tm
import tilemac.language as tl


@tm.jit
def matmul(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.int32)
    for k in range(0, a.shape[1], BK):
        acc += tl.dot(tl.load(a, (m, k), (BM, BK)), tl.load(b, (k, n), (BK, BN)))
    tl.store(c, (m, n), acc)


def grid(args):
    """One program for each block of the result. A function, since the sizes are not yet known."""
    rows, columns = args["c"].shape
    return tm.cdiv(rows, args["BM"]), tm.cdiv(columns, args["BN"])


# As a decorator, this goes above @tm.jit.
tuned = tm.autotune({"BM": [8, 64, 128], "BN": [64, 128], "BK": [128]})(matmul)

rng = np.random.default_rng(0)
M, N, K = 150, 200, 250
a = rng.integers(-128, 128, (M, K), dtype=np.int8)
b = rng.integers(-128, 128, (K, N), dtype=np.int8)
c = np.empty((M, N), np.int32)

with tm.open() as device:
    with device.profile() as ours:
        tuned[grid](a, b, c, device=device)
    assert np.array_equal(c, a.astype(np.int32) @ b)
    with device.profile() as library:
        device.matmul(a, b)

# A block of few rows leaves the array waiting for weights. One that fills the accumulators cannot
# be stored while the next is computed.
for config, cycles in tuned.trials:
    print(config, "does not fit" if cycles is None else f"an estimated {cycles:,} cycles")
print(f"\nkernel     {ours}, with {tuned.best_config}")
print(f"tm.matmul  {library}")
