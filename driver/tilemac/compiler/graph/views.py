"""The step that folds reshapes, transposes, slices and broadcasts into what reads them.

A folded view has no bytes of its own and costs no command: its readers' loads take its strides.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilemac_spec.config import Config

from .float_nodes import FloatStep, Reduce, ScaledMatMul, has_floats
from .nodes import Broadcast, Concat, Node, Reshape, Slice, Tensor, Transpose, Update
from .region import Region
from .shuffles import Shuffle


class Alias(NamedTuple):
    """A tensor as a region of the bytes of `base`, which is no view. Its slot means nothing."""

    base: Tensor
    region: Region


class Aliases(dict[Tensor, Alias]):
    """The folded views. Any other tensor is all of its own bytes."""

    def __missing__(self, tensor: Tensor) -> Alias:
        return Alias(tensor, _dense(0, 0, tensor.shape, tensor.type))


_dense = functools.lru_cache(maxsize=1024)(Region.dense)


def viewed(node: Node, source: Region) -> Region | None:
    """The output of a view, given its input. A reshape has none if it would need a copy."""
    match node:
        case Transpose():
            strides = tuple(source.strides[axis] for axis in node.axes)
            return source._replace(shape=node.output.shape, strides=strides)
        case Slice():
            return source.cut(*(range(*each) for each in node.ranges))
        case Broadcast():
            return source.broadcast(node.output.shape)
    return source.reshape(node.output.shape)


def fold_views(nodes: Sequence[Node], outputs: Iterable[Tensor], config: Config) -> Aliases:
    """Every reshape, and in a graph with floats each other view that all its readers can take."""
    readers: dict[Tensor, list[Node | None]] = defaultdict(list)
    for tensor in outputs:
        readers[tensor].append(None)
    for node in nodes:
        for tensor in node.inputs:
            readers[tensor].append(node)

    def takes(reader: Node | None, tensor: Tensor, region: Region) -> bool:
        if isinstance(reader, Reshape):
            reshaped = region.reshape(reader.output.shape)
            return reshaped is not None and all_take(reader.output, reshaped)
        if isinstance(reader, FloatStep | Reduce):
            return _is_contiguous(region, -1) or not region.strides[-1]
        if isinstance(reader, Shuffle):
            return _is_contiguous(region, -1)
        if isinstance(reader, ScaledMatMul):
            a, _, b, _ = reader.inputs
            transposed = tensor == b != a and config.transpose and _is_contiguous(region, -2)
            return tensor not in (a, b) or transposed or _is_contiguous(region, -1)
        return isinstance(reader, Transpose | Slice | Broadcast | Concat | Update)

    def all_take(tensor: Tensor, region: Region) -> bool:
        return all(takes(reader, tensor, region) for reader in readers[tensor])

    aliases = Aliases()
    floats = has_floats(nodes)
    overwritten: set[Tensor] = set()
    for node in reversed(nodes):
        if isinstance(node, Update) or (isinstance(node, Reshape) and node.output in overwritten):
            overwritten.add(node.inputs[0])
    for node in nodes:
        if isinstance(node, Reshape) or (
            floats and isinstance(node, Transpose | Slice | Broadcast)
        ):
            base, source = aliases[node.inputs[0]]
            region = viewed(node, source)
            assert region is not None
            # A view of a state is copied if an update might change it before it is read.
            if isinstance(node, Reshape) or (
                base not in overwritten and all_take(node.output, region)
            ):
                aliases[node.output] = Alias(base, region)
    return aliases


def _is_contiguous(region: Region, axis: int) -> bool:
    return math.prod(region.shape[axis:][:1]) == 1 or region.strides[axis] == region.type.nbytes
