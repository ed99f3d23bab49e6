"""Causal attention that never writes its scores to memory.

Each program takes some queries past the keys, a block at a time. It keeps each row's largest score
so far, and rescales its sums whenever that grows. Both products are of bytes, on the array; all
between them is float32.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl


@tm.jit
def attention(q, k, v, out, score_scale, value_scale, BM: tl.constexpr, BN: tl.constexpr):
    head, first, depth = tl.program_id(0), tl.program_id(1) * BM, q.shape[2]
    queries = tl.load(q, (head, first, 0), (BM, depth))
    top = tl.full((BM, 1), -np.inf, tl.float32)
    total, acc = tl.zeros((BM, 1), tl.float32), tl.zeros((BM, depth), tl.float32)

    for start in range(0, first + BM, BN):  # No query sees a later key.
        keys = tl.load(k, (head, start, 0), (BN, depth))
        scores = tl.dot(queries, keys.T) * score_scale  # The load itself transposes.
        if start + BN > first:
            seen = tl.arange(start, start + BN) <= tl.arange(first, first + BM)[:, None]
            scores = tl.where(seen, scores, -np.inf)

        new_top = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        shrink, top = tl.exp(top - new_top), new_top
        weights = tl.exp(scores - top)
        total = total * shrink + tl.sum(weights, 1, keep_dims=True)
        # A weight from 0 to 1 takes all 256 values of a byte, with -128 for zero.
        narrow = (weights * 255 - 128).to(tl.int8)
        acc = acc * shrink + tl.dot(narrow, tl.load(v, (head, start, 0), (BN, depth)), a_zero=-128)

    tl.store(out, (head, first, 0), acc * (value_scale / 255 / total))


HEADS, TOKENS, DEPTH, STEP = 2, 150, 64, 1 / 32
real = np.random.default_rng(0).normal(size=(3, HEADS, TOKENS, DEPTH))
q, k, v = np.clip(np.rint(real / STEP), -127, 127).astype(np.int8)
out = np.empty(q.shape, np.float32)
with tm.open(config="transformer") as device, device.profile() as profile:
    launch = attention[HEADS, tm.cdiv(TOKENS, 16)]
    launch(q, k, v, out, STEP**2 / DEPTH**0.5, STEP, BM=16, BN=64, device=device)

weights = np.exp((q * STEP) @ (k * STEP).mT / DEPTH**0.5) * np.tri(TOKENS)
error = np.abs(out - weights / weights.sum(2, keepdims=True) @ (v * STEP)).max()
assert error < 0.02  # It comes from rounding the weights to bytes.

cycles = f"{profile.cycles:,}" if profile.cycles else f"about {profile.estimated_cycles:,}"
print(f"{cycles} cycles, {profile.bytes_written:,} bytes written, and an error of {error:.4f}")
