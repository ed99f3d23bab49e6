"""One pass of a model as a graph: its NumPy is traced, with a key-value cache on the device."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...compiler.compose import GraphBuilder, Policy, append_to_cache
from ...compiler.graph.nodes import Graph, Tensor
from ..numpy import rules  # noqa: F401  The rules register themselves.
from ..numpy.lowering import Lowering
from ..numpy.trace import Trace
from ..numpy.tracer import Tracer, compose
from .families import Transformer


class Pass(NamedTuple):
    """All that a graph depends on. Where in the cache its tokens go is bound at each launch."""

    batch: int
    tokens: int
    #: The rows of the cache that attention reads, and those that the cache has.
    length: int
    capacity: int
    #: Whether every token gets logits, and not only the last.
    all_logits: bool


class _DeviceCache:
    def __init__(self, mask: Tracer, shape: Pass, policy: Policy) -> None:
        self.mask, self._shape, self._policy = mask, shape, policy

    def append(self, layer: str, keys: Tracer, values: Tracer) -> tuple[Tracer, Tracer]:
        return (
            self._append(f"{layer}.keys", keys, self._policy.key_slices),
            self._append(f"{layer}.values", values, self._policy.value_slices),
        )

    def _append(self, name: str, new: Tracer, slices: int) -> Tracer:
        length, capacity = self._shape.length, self._shape.capacity
        sizes = partial(append_to_cache, capacity=capacity, length=length, slices=slices)
        shape = (*new.shape[:2], length, new.shape[3])

        def build(g: GraphBuilder, x: Tensor) -> Any:
            g.label = name
            return sizes(g, name, x)

        return compose(build, [new], shape)


def graph_of(model: Transformer, shape: Pass) -> Graph:
    """From `embed`'s arrays and "mask" to "logits", and "tokens", the arg-max of each row."""
    # A bias gives all keys a large part in common, which leaves too few of 8 bits for the rest.
    policy, trace = Policy(key_slices=1 + model.keys_have_bias), Trace()
    zeros = np.zeros((shape.batch, shape.tokens), int)
    shapes = {name: array.shape for name, array in model.embed(zeros, zeros).items()}
    shapes["mask"] = shape.batch, 1, shape.tokens, shape.length
    float32 = np.dtype(np.float32)
    inputs = {name: Tracer(trace, trace.input(name, it, float32)) for name, it in shapes.items()}
    x = model.blocks(_DeviceCache(inputs.pop("mask"), shape, policy), **inputs)
    logits = model.head(x if shape.all_logits else x[:, -1:])
    outputs = {"logits": logits.value, "tokens": logits.argmax(-1).value}
    return Lowering(trace, {}, policy).graph(outputs)
