"""Algebraic simplification of the steps that a model spells out.

An exporter writes GELU as `x * (erf(x / 1.414) + 1) * 0.5`, and a norm as a division by a square
root. With their constants folded, these take as few steps as the single operators do.
"""

import dataclasses
import math

import numpy as np

from ..graph.float_nodes import FloatStep, ScaledMatMul, Step
from ..graph.nodes import Reshape, Tensor
from . import functions
from .builder import GraphBuilder, Value

#: Larger constants are left where they are: moving a mask's could overflow, or lose the scores.
_LARGEST_FACTOR, _LARGEST_TERM = 2.0**10, 2.0
#: A product of constants this close to 1 differs from it only by their own rounding.
_ROUNDING = 2.0**-22
#: The exponents that `power` takes, and their negatives.
EXPONENTS = 0.5, 1, 2, 3, 4


class Simplifier:
    """Adds steps to a graph, as `GraphBuilder.apply` does. Results may differ in the last bits."""

    def __init__(self, g: GraphBuilder) -> None:
        self._g = g

    def apply(self, step: Step | str, /, *operands: Value) -> Tensor:
        """One of `Step`."""
        g = self._g
        inputs = [g.constant(it) for it in operands]
        shape = np.broadcast_shapes(*(it.shape for it in inputs))
        if step == Step.RECIPROCAL and (inner := self._inputs(inputs[0], Step.RECIPROCAL)):
            return inner[0]
        if step not in (Step.ADD, Step.MULTIPLY):
            return g.apply(step, *inputs)
        parts = [self._split(it, Step(step), shape) for it in inputs]
        tensors, numbers = [x for x, _ in parts if x], [number for _, number in parts]
        # In (x + 1) + y a tiny y is there to keep the sum from 0, and x + y would lose it.
        if not tensors or (step == Step.ADD and tensors[1:]):
            return g.apply(step, *inputs)
        x = g.apply(step, *tensors) if tensors[1:] else tensors[0]
        if step == Step.MULTIPLY:
            return g.reshape(self._scaled(x, math.prod(numbers)), shape)
        return g.reshape(g.apply(step, x, sum(numbers)) if sum(numbers) else x, shape)

    def divide(self, x: Value, y: Value) -> Tensor:
        """x / y."""
        y = self._g.constant(y)
        if y.values is not None and y.values.all():
            return self.apply("multiply", x, 1 / y.values.astype(float))
        return self.apply("multiply", x, self.apply("reciprocal", y))

    def power(self, x: Tensor, exponent: float) -> Tensor:
        """x to one of `EXPONENTS`, or to the negative of one."""
        if exponent < 0:
            return self.apply("reciprocal", self.power(x, -exponent))
        if exponent == 0.5:
            return functions.sqrt(self._g, x)
        return x if exponent == 1 else self._g.apply("multiply", self.power(x, exponent - 1), x)

    def _inputs(self, x: Tensor, step: Step) -> tuple[Tensor, ...]:
        """What x is made from, if it is by this step. A product may want a dequantised x whole."""
        node = self._g.producers.get(x)
        found = isinstance(node, FloatStep) and node.step is step and x not in self._g.quantized
        return node.inputs if node and found else ()

    def _split(self, x: Tensor, step: Step, shape: tuple[int, ...]) -> tuple[Tensor | None, float]:
        """x as a tensor times a number, or plus one. A number never moves to a larger tensor."""
        if (number := _number(x, step)) is not None:
            return None, number
        inputs = self._inputs(x, step) if x.shape == shape else ()
        for tensor, other in zip(inputs, inputs[::-1], strict=True):
            if tensor.shape == shape and (number := _number(other, step)) is not None:
                return tensor, number
        return x, float(step is Step.MULTIPLY)

    def _scaled(self, x: Tensor, factor: float) -> Tensor:
        """A product of two activations, such as attention's scores, takes it in its scales."""
        g, node = self._g, self._g.producers.get(x)
        if abs(factor - 1) < _ROUNDING:
            return x
        if isinstance(node, Reshape) and isinstance(g.producers.get(node.inputs[0]), ScaledMatMul):
            return g.reshape(self._scaled(node.inputs[0], factor), x.shape)
        if not isinstance(node, ScaledMatMul) or node.inputs[2].values is not None:
            return g.apply("multiply", x, factor)
        a, scales, *b = node.inputs
        own = {it.name for it in dataclasses.fields(node)} - {"name", "inputs", "output"}
        fields = {name: getattr(node, name) for name in sorted(own)}
        inputs = [a, g.apply("multiply", scales, factor), *b]
        return g.add_node(ScaledMatMul, inputs, x.shape, x.type, **fields)


def _number(x: Tensor, step: Step) -> float | None:
    """The value of a constant that is safe to move."""
    if x.values is None or x.values.size > 1:
        return None
    number = float(x.values.item())
    if step is Step.ADD:
        return number if abs(number) <= _LARGEST_TERM and number.is_integer() else None
    return number if 1 / _LARGEST_FACTOR <= abs(number) <= _LARGEST_FACTOR else None
