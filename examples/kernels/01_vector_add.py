"""A first kernel: a grid of programs, each of which loads two blocks, adds them and stores one.

Run it again with TILEMAC_INTERPRET=1, and put print(total) or breakpoint() in the kernel.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl


@tm.jit
def add(x, y, out, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    # The last block hangs over the end. It loads zeros there, and its store leaves them out.
    total = tl.load(x, start, BLOCK) + tl.load(y, start, BLOCK)
    tl.store(out, start, total)


rng = np.random.default_rng(0)
size = 10_007
x, y = rng.integers(-128, 128, (2, size), dtype=np.int8)
grid = tm.cdiv(size, 1024)

out = np.empty(size, np.int16)
add[grid](x, y, out, BLOCK=1024)
assert np.array_equal(out, x.astype(np.int16) + y)
print(f"{grid} programs added {size:,} pairs: {x[:3]} + {y[:3]} = {out[:3]}")

# The sum of two int8 needs nine bits, and a kernel drops none unless it says so.
try:
    add[grid](x, y, np.empty(size, np.int8), BLOCK=1024)
except tm.CompileError as error:
    print(f"\nWith an int8 output:\n{error}")
else:
    raise AssertionError("that should not compile")
