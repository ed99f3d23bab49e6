"""A layer norm whose results leave as int8, with a scale for each row, ready for a product.

A value for each row is a column, and a value for each column is a row. Both broadcast for free.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl


@tm.jit
def layer_norm(x, gamma, beta, y, scales, epsilon, ROWS: tl.constexpr):
    first, width = tl.program_id(0) * ROWS, x.shape[1]
    block = tl.load(x, (first, 0), (ROWS, width))
    centred = block - tl.sum(block, 1, keep_dims=True) / width
    variance = tl.sum(centred * centred, 1, keep_dims=True) / width
    normal = centred * tl.rsqrt(variance + epsilon)
    result = normal * tl.load(gamma, 0, width) + tl.load(beta, 0, width)

    scale = tl.maximum(tl.max(tl.abs(result), 1), 1e-30) / 127
    tl.store(scales, first, scale)
    tl.store(y, (first, 0), (result / scale[:, None]).to(tl.int8))  # This rounds and saturates.


rng = np.random.default_rng(0)
x = rng.normal(2, 5, (50, 384)).astype(np.float32)
gamma, beta = rng.normal(1, 0.2, (2, 384)).astype(np.float32)
y, scales = np.empty(x.shape, np.int8), np.empty(len(x), np.float32)
with tm.open(config="transformer") as device, device.profile() as profile:
    layer_norm[(tm.cdiv(len(x), 4),)](x, gamma, beta, y, scales, 1e-5, ROWS=4, device=device)

expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gamma + beta
np.testing.assert_allclose(scales, np.abs(expected).max(1) / 127, rtol=1e-5)
assert np.abs(y - expected / scales[:, None]).max() < 0.501

cycles = f"{profile.cycles:,}" if profile.cycles else f"about {profile.estimated_cycles:,}"
print(f"{cycles} cycles, where the bus alone needs {x.nbytes // device.config.bus_bytes:,}")
