"""The range of each integer in a trace. The lanes are exact on those that float32 holds."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.graph.nodes import TYPES
from .host import evaluate
from .trace import Call

EXACT = 1 << 24
#: Their extremes lie at their operands' extremes, or at 0.
_MONOTONIC = {"add", "subtract", "multiply", "maximum", "minimum", "negative", "positive", "sign"}
_MONOTONIC |= {"absolute", "square", "power", "floor", "ceil", "trunc"}


class Range(NamedTuple):
    """From `low` to `high`, both included."""

    low: int
    high: int

    @property
    def largest(self) -> int:
        """The largest magnitude."""
        return max(-self.low, self.high)

    def holds(self, other: "Range") -> bool:
        """Whether all of the other's values are in this one."""
        return self.low <= other.low and other.high <= self.high


def is_integer(dtype: np.dtype) -> bool:
    """A bool counts as one."""
    return dtype.kind in "biu"


def of_dtype(dtype: np.dtype) -> Range:
    """All of a dtype's values."""
    return Range(0, 1) if dtype.kind == "b" else Range(np.iinfo(dtype).min, np.iinfo(dtype).max)


def of_values(values: np.ndarray) -> Range:
    """Those of an array that is not empty."""
    return Range(int(values.min()), int(values.max()))


def of_argument(argument: Any) -> Range:
    """One of a few ranges, so that other values seldom need another compile."""
    dtype = argument.dtype
    # A DeviceArray is read only if the host has to convert it anyway.
    if dtype.itemsize <= 2 or (dtype in TYPES and not isinstance(argument, np.ndarray)):
        return of_dtype(dtype)
    found, signed = of_values(np.asarray(argument)), dtype.kind == "i"
    choices = (Range(-(signed << bits), (1 << bits) - 1) for bits in (11, 15, 22, 31, 64))
    return next(choice for choice in choices if choice.holds(found))


def of_result(call: Call, ranges: Mapping[str, Range]) -> Range | None:
    """What a step with an integer result gives before any wrap. None if no rule is known."""
    op, first, dtype = call.op, call.inputs[0], call.output.dtype
    count = int(np.prod(first.shape) // np.prod(call.output.shape))
    if dtype.kind == "b" or (op == "astype" and not is_integer(first.dtype)):
        return of_dtype(dtype)
    if op in ("argmax", "argmin"):
        return Range(0, count - 1)
    given = [ranges[value.name] for value in call.inputs[op == "where" :]]
    match op:
        case _ if op in _MONOTONIC:
            return _at_corners(op, given) if op != "power" or given[1].low >= 0 else None
        case "sum" | "cumsum" | "matmul":
            axis = dict(call.attributes).get("axis", -1)
            terms = _at_corners("multiply", given) if op == "matmul" else given[0]
            count = count if op == "sum" else first.shape[axis]
            return Range(min(terms.low, 0) * count, max(terms.high, 0) * count)
        case "floor_divide" | "remainder":
            largest = given[op == "remainder"].largest
            unsigned = min(it.low for it in given) >= 0
            return Range(0 if unsigned else -largest, largest)
        case "reciprocal" | "prod":
            return None
    return Range(min(it.low for it in given), max(it.high for it in given))


def _at_corners(op: str, given: Sequence[Range]) -> Range:
    points = ((it.low, it.high, min(max(it.low, 0), it.high)) for it in given)
    with np.errstate(over="ignore"):
        results = evaluate(op, *np.array(list(itertools.product(*points)), float).T)
    return of_values(results.clip(-(2.0**70), 2.0**70))
