"""One dot product, three machines: `tilemac hls examples/hls/dot_product.py:dot_ii8 -o out`."""

from tilemac_hw import hls

Vector = hls.Array(hls.Fixed(16, 8), 64)


@hls.function
def dot(a: Vector, b: Vector) -> hls.Fixed(38, 22):
    total = 0
    for i in range(64):
        total += a[i] * b[i]
    return total


def at_interval(ii):
    """A result every `ii` cycles: each cycle takes 64 / ii elements of both vectors."""
    lanes = 64 // ii
    return dot.with_directives(
        name=f"dot_ii{ii}",
        ii=ii,
        unroll={"i": lanes},
        partition={"a": hls.cyclic(lanes), "b": hls.cyclic(lanes)},
    )


dot_ii1 = at_interval(1)
dot_ii8 = at_interval(8)
dot_ii64 = at_interval(64)
