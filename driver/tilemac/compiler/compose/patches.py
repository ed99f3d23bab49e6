"""A convolution whose windows tile the image, as a vision transformer's first layer is."""

import math
from collections.abc import Sequence

from ..graph.nodes import Tensor
from .builder import GraphBuilder, Value
from .products import linear
from .weights import Weights


def embed_patches(
    g: GraphBuilder, x: Tensor, weights: Weights, kernel: Sequence[int], bias: Value | None = None
) -> Tensor:
    """Of x [batch, channels, *sizes] and weights [channels x kernel, N], as [batch, N, *patches].

    The stride is the kernel's size, so im2col only reorders the image.
    """
    batch, channels, *sizes = x.shape
    pairs = [(size // side, side) for size, side in zip(sizes, kernel, strict=True)]
    x = g.slice(x, [slice(batch), slice(channels), *(slice(math.prod(it)) for it in pairs)])
    x = g.reshape(x, (batch, channels, *(size for pair in pairs for size in pair)))
    x = g.transpose(x, (0, *range(2, len(x.shape), 2), *range(1, len(x.shape), 2)))
    y = linear(g, g.reshape(x, (batch, -1, channels * math.prod(kernel))), weights, bias)
    # Models go on to flatten the patches and swap these axes back, which then moves nothing.
    return g.reshape(g.swap_last_axes(y), (batch, -1, *(count for count, _ in pairs)))
