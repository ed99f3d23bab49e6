"""Operators on quantised tensors that compute, as graph nodes, for any front end."""

import numpy as np

from ..graph.nodes import Softmax, Tensor
from ..tile.ir import Type
from .builder import GraphBuilder


def softmax(g: GraphBuilder, x: Tensor, exponentials: np.ndarray, type: Type, axis: int) -> Tensor:
    """A `Softmax` along any axis."""
    order = (axis, *(other for other in range(len(x.shape)) if other != axis))
    moved = _permute(g, x, order)
    columns = g.reshape(moved, (x.shape[axis], -1))
    y = g.add_node(Softmax, [columns], columns.shape, type, exponentials=exponentials)
    return _permute(g, g.reshape(y, moved.shape), tuple(np.argsort(order).tolist()))


def _permute(g: GraphBuilder, x: Tensor, order: tuple[int, ...]) -> Tensor:
    """A transpose, or a reshape if only axes of size 1 move."""
    long = [axis for axis in order if x.shape[axis] > 1]
    if long == sorted(long):
        return g.reshape(x, [x.shape[axis] for axis in order])
    return g.transpose(x, order)
