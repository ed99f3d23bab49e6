"""A softmax along rows, in float32, that reads each element once and writes it once.

The float lanes pass over a block three times: for each row's largest value, for the powers and
their sum, and for the quotients. That is quicker than the bus, so the memory sets the pace.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl


@tm.jit
def softmax(x, y, ROWS: tl.constexpr):
    corner = tl.program_id(0) * ROWS, 0
    block = tl.load(x, corner, (ROWS, x.shape[1]))
    # Without its row's largest value, no power overflows.
    powers = tl.exp(block - tl.max(block, 1, keep_dims=True))
    tl.store(y, corner, powers / tl.sum(powers, 1, keep_dims=True))


x = np.random.default_rng(0).normal(0, 3, (128, 128)).astype(np.float32)
y = np.empty_like(x)
with tm.open(config="transformer") as device, device.profile() as profile:
    softmax[(tm.cdiv(len(x), 8),)](x, y, ROWS=8, device=device)

powers = np.exp(x.astype(np.float64))
np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-5)

cycles = f"{profile.cycles:,}" if profile.cycles else f"about {profile.estimated_cycles:,}"
print(f"{cycles} cycles, where the bus alone needs {y.nbytes // device.config.bus_bytes:,}")
