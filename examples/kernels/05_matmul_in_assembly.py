"""The matmul of lesson 2 by hand: every address and every token that the compiler chose there."""

import numpy as np

import tilemac as tm

# Two blocks of the result, side by side, each summed over two blocks of the depth.
SOURCE = """
.config rows=16 cols=16
.const  M=64, N=128, K=256, BN=64, BK=128
.const  A0=0, A1=M*BK                               # the blocks of a, in their scratchpad
.const  B0=0, B1=BK*BN, B2=2*BK*BN, B3=3*BK*BN      # the blocks of b, in theirs
.const  TILES=BN/16, C0=0, C1=TILES*M               # the blocks of sums, in accumulator rows
.buffer a, b, c

# The load unit never waits, since each block has a place of its own. It sends the array a token
# whenever the operands of one more product are in.
load slot=a offset=0 row_stride=K rows=M length=BK target=activation local=A0 local_row_stride=BK
load slot=b offset=0 row_stride=N rows=BK length=BN target=weight local=B0 local_row_stride=BN
     signal=matrix
load slot=a offset=BK row_stride=K rows=M length=BK target=activation local=A1 local_row_stride=BK
load slot=b offset=BK*N row_stride=N rows=BK length=BN target=weight local=B1 local_row_stride=BN
     signal=matrix
load slot=b offset=BN row_stride=N rows=BK length=BN target=weight local=B2 local_row_stride=BN
     signal=matrix
load slot=b offset=BK*N+BN row_stride=N rows=BK length=BN target=weight local=B3 local_row_stride=BN
     signal=matrix

matmul wait=load activation=A0 weight=B0 accumulator=C0 {product}
matmul wait=load activation=A1 weight=B1 accumulator=C0 {product} accumulate=true signal=store
matmul wait=load activation=A0 weight=B2 accumulator=C1 {product}
matmul wait=load activation=A1 weight=B3 accumulator=C1 {product} accumulate=true signal=store

# The first block is stored while the array works on the second.
store wait=matrix accumulator=C0 offset=0 {block}
store wait=matrix accumulator=C1 offset=4*BN {block}
""".format(
    product="points=M activation_point_stride=BK depth=BK weight_row_stride=BN "
    "weight_step_stride=16*BN tiles=TILES weight_tile_stride=16 accumulator_tile_stride=M",
    block="slot=c rows=M columns=BN row_stride=4*N accumulator_tile_stride=M",
)

rng = np.random.default_rng(0)
a = rng.integers(-128, 128, (64, 256), dtype=np.int8)
b = rng.integers(-128, 128, (256, 128), dtype=np.int8)
c = np.zeros((64, 128), np.int32)

with tm.open() as device:
    with device.profile() as by_hand:
        device.execute(SOURCE, a=a, b=b, c=c)
    with device.profile() as compiled:
        assert np.array_equal(c, device.matmul(a, b))
assert np.array_equal(c, a.astype(np.int32) @ b)
print(f"{len(tm.assemble(SOURCE)) // 64} commands give the exact product.")
if by_hand.cycles:
    # The compiler also cuts the first loads and the last store, so that the array idles less.
    print(f"By hand {by_hand.cycles:,} cycles, and compiled {compiled.cycles:,}.")

# Leave out one wait. The hardware would store sums that are not finished; the model says why.
with tm.open("model") as model:
    try:
        model.execute(SOURCE.replace("wait=matrix accumulator=C1", "accumulator=C1"), a=a, b=b, c=c)
    except tm.DeviceFault as fault:
        print(f"\nWithout the last wait:\n{fault}")
    else:
        raise AssertionError("that should be a race")
