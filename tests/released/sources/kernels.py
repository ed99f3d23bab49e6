"""The kernels of the samples, and a custom unit."""

import tilemac as tm
import tilemac.language as tl
from tilemac_hw import hls


@hls.function
def leaky(x: hls.Int(12, overflow="sat")) -> hls.Int(8):
    return x >> 4 if x > 0 else x >> 7


@tm.jit
def dense(x, w, bias, y, BM: tl.constexpr):
    m = tl.program_id(0) * BM
    sums = tl.dot(tl.load(x, (m, 0), (BM, 20)), tl.load(w, (0, 0), (20, 6)), a_zero=3)
    sums = sums + tl.load(bias, 0, 6)
    tl.store(y, (m, 0), tl.maximum(tl.requantize(sums, 0.0031, 5), -100))


@tm.autotune([{"BM": 4, "BK": 8}, {"BM": 64, "BK": 128}])
@tm.jit
def matmul(a, b, c, BM: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM
    acc = tl.zeros((BM, 12), tl.int32)
    for k in range(0, a.shape[1], BK):
        acc += tl.dot(tl.load(a, (m, k), (BM, BK)), tl.load(b, (k, 0), (BK, 12)))
    tl.store(c, (m, 0), acc)


@tm.jit
def mixed(x, table, looked_up, turned, peaks):
    block = tl.load(x, (0, 0), (6, 10))
    tl.store(looked_up, (0, 0), tl.lookup(tl.load(table, 0, 256), block))
    tl.store(turned, (0, 0), tl.trans(tl.where(block > 9, block * 3, tl.abs(block))))
    tl.store(peaks, 0, tl.max(block, axis=0) + tl.sum(block, axis=0))


@tm.jit
def activate(x, y):
    tl.store(y, (0, 0), leaky(tl.load(x, (0, 0), (5, 7)) >> 4))
