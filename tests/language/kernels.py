"""Kernels that several of these tests launch."""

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


def matmul_grid(args):
    return tm.cdiv(args["c"].shape[0], args["BM"]), tm.cdiv(args["c"].shape[1], args["BN"])


@tm.jit
def add(x, out, number, BLOCK: tl.constexpr = 8):
    start = tl.program_id(0) * BLOCK
    tl.store(out, start, (tl.load(x, start, BLOCK) + number).to(out.dtype))


@tm.jit
def whole(function, out, x, y=None, z=None):
    """out = function(x, y, z), with each array as one block."""
    blocks = [tl.load(a, (0,) * a.ndim, a.shape) for a in (x, y, z) if a is not None]
    tl.store(out, (0,) * out.ndim, function(*blocks))


def anything(rng, shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def product(a, b):
    return (np.asarray(a, np.float64) @ np.asarray(b, np.float64)).astype(np.int32)
