"""Values that depend only on loop counters, worked out for every iteration at once."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .graph import Kind, Op, Region, width

_OPERATORS: dict[Kind, Callable[..., Any]] = {
    Kind.ADD: operator.add,
    Kind.SUB: operator.sub,
    Kind.MUL: operator.mul,
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
    Kind.LT: operator.lt,
    Kind.EQ: operator.eq,
    Kind.SELECT: np.where,
    Kind.NARROW: operator.pos,
}
_OTHERS = (Kind.CONST, Kind.COUNTER, Kind.SHL, Kind.SHR, Kind.WRAP, Kind.LOOKUP)
_MOST_BITS = 62


class Values(NamedTuple):
    """Arrays with an axis for each loop. Outside an operation's range, hardware may differ."""

    numbers: Any
    valid: Any


class Iterations:
    """Those of a region, over all the loops around it."""

    def __init__(self, region: Region) -> None:
        self.loops: list[Region] = []
        while region.parent:
            self.loops.insert(0, region)
            region = region.parent
        self.shape = tuple(loop.trips for loop in self.loops)
        self.size = math.prod(self.shape)
        self._known: dict[Op, Values | None] = {}

    def counter(self, loop: Region) -> np.ndarray:
        return np.arange(loop.trips).reshape([-1 if it is loop else 1 for it in self.loops])

    def of(self, op: Op) -> Values | None:
        """Its values, or None if they depend on the data."""
        if op not in self._known:
            self._known[op] = self._evaluate(op)
        return self._known[op]

    def _evaluate(self, op: Op) -> Values | None:
        if op.kind not in (*_OPERATORS, *_OTHERS) or width(*op.range) > _MOST_BITS:
            return None
        args = []
        for arg in op.args:
            if (found := self.of(arg)) is None:
                return None
            args.append(found)
        numbers = np.asarray(self._numbers(op, [arg.numbers for arg in args]), np.int64)
        valid = (op.low <= numbers) & (numbers <= op.high)
        if op.kind is Kind.SELECT:
            valid &= args[0].valid & np.where(args[0].numbers, args[1].valid, args[2].valid)
        else:
            valid = functools.reduce(operator.and_, (arg.valid for arg in args), valid)
        if op.kind in (Kind.AND, Kind.OR) and op.range == (0, 1):
            for one in args:  # One operand decides, whatever the other is.
                valid = valid | (one.valid & (one.numbers == (op.kind is Kind.OR)))
        return Values(np.clip(numbers, op.low, op.high), valid)

    def _numbers(self, op: Op, args: list[Any]) -> Any:
        match op.kind:
            case Kind.CONST:
                return op.low
            case Kind.COUNTER:
                return self.counter(op.region)
            case Kind.SHL:
                return args[0] << op.detail
            case Kind.SHR:
                return args[0] >> op.detail
            case Kind.WRAP:
                return (args[0] - op.low) % (op.high - op.low + 1) + op.low
            case Kind.LOOKUP:
                reached = op.detail[op.args[0].low : op.args[0].high + 1]
                return np.array(reached)[args[0] - op.args[0].low]
        return _OPERATORS[op.kind](*args)
