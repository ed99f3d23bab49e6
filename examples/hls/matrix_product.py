"""A 4 x 8 by 8 x 4 product, one element of the result a cycle.

Each element needs a row of `a` and a column of `b` at once, so those are spread over eight banks.
"""

from tilemac_hw import hls

Byte, Sum = hls.Int(8), hls.Int(19)


@hls.function(
    ii="min",
    unroll={"k": "full"},
    partition={"a": hls.complete(dim=1), "b": hls.complete(dim=0)},
)
def matrix_product(a: hls.Array(Byte, 4, 8), b: hls.Array(Byte, 8, 4)) -> hls.Array(Sum, 4, 4):
    c = hls.zeros(Sum, 4, 4)
    for i in range(4):
        for j in range(4):
            total = 0
            for k in range(8):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c
