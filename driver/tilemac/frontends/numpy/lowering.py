"""A trace as one graph, all of which runs on a device with float lanes.

Floats of every dtype are float32 there. An integer stays in its own type while it is only moved,
and is float32 once the lanes have worked on it.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ...compiler import compose, origins
from ...compiler.compose import GraphBuilder, Policy, Weights, functions
from ...compiler.graph.nodes import DTYPES, TYPES, Graph, MatMul, Node, Tensor
from ...compiler.tile.ir import Type
from ...compiler.vector.bounds import unit_bounds
from ...runtime.dtypes import is_native
from ..plan import DeviceStep, Plan, Step
from . import integers, lanes
from .host import as_slices
from .integers import EXACT, Range, is_integer
from .trace import Call, Trace, Value, step_of

_INT32 = integers.of_dtype(np.dtype(np.int32))
_MOVES = {"reshape", "transpose", "slice", "broadcast_to", "concatenate", "take"}
#: The least error in an operand that should be whole changes their results.
_JUMPS = {"floor", "ceil", "trunc", "floor_divide", "remainder", "equal", "not_equal"}


class Lowering:
    """Adds a trace's steps to a graph."""

    def __init__(self, trace: Trace, ranges: Mapping[str, Range], policy: Policy | None = None):
        """`ranges` are those of the integer inputs, by name."""
        self._trace, self._g, self._ranges = trace, GraphBuilder(policy), dict(ranges)
        self._tensors: dict[str, Tensor] = {}
        #: A matrix that a loop uses again and again is on the device once.
        self._weights: dict[Tensor, Weights] = {}
        self._constants = {name: _saturated(it) for name, it in trace.constants.items()}
        for name, array in trace.constants.items():
            if array.size and is_integer(array.dtype):
                self._ranges[name] = integers.of_values(array)
        #: The integers that have lost digits to float32. They may only become floats.
        self._rounded = {name for name, it in self._ranges.items() if not _INT32.holds(it)}
        self._before_jumps = _before_jumps(trace.calls)
        for value in trace.inputs:
            type = self._stored_type(value)
            name = value.name if DTYPES[type] == value.dtype else f"{value.name}_as_{type}"
            self._tensors[value.name] = self._g.input(name, value.shape, type)
        for call in trace.calls:
            self._g.label = call.output.name
            self._tensors[call.output.name] = self._lower(call)

    def graph(self, outputs: Mapping[str, Value]) -> Graph:
        """With these outputs, each in the type that is nearest to its dtype."""
        results = {}
        for name, value in outputs.items():
            self._g.label = value.name
            results[name] = self._g.convert(self._tensor(value), self._stored_type(value))
        return self._g.finish(results)

    def plan(self, outputs: Sequence[Value]) -> Plan:
        """One submission. The host converts those arguments and results that the device lacks."""
        trace, steps = self._trace, list[Step]()
        calls = {call.output.name: call for call in trace.calls}
        made = [value for value in outputs if value.name in calls]
        for call in (calls[it.name] for it in made if it.name in self._rounded):
            self._refuse_inexact(call, self._ranges[call.output.name].largest)
        stored = {value: self._as_stored(value) for value in (*trace.inputs, *made)}
        graph = self.graph({stored[value].name: value for value in made})
        nodes: dict[str, list[Node]] = {name: [] for name in calls}
        makers = {stored[value].name: value.name for value in made}
        for node in graph.nodes:
            nodes[makers.get(node.name, node.name)].append(node)

        steps += (_cast(it, stored[it]) for it in trace.inputs if it != stored[it])
        for name, own in nodes.items():
            steps += [DeviceStep(name=name, op=calls[name].op, nodes=tuple(own))] if own else []
        steps += (_cast(stored[it], it) for it in made if it != stored[it])
        constants = {
            it.name: trace.constants[it.name] for it in outputs if it.name in trace.constants
        }
        return Plan(tuple(steps), constants)

    def _stored_type(self, value: Value) -> Type:
        if value.dtype in TYPES or value.dtype.kind == "b":
            return TYPES.get(value.dtype, Type.INT8)
        narrow = is_integer(value.dtype) and _INT32.holds(self._ranges[value.name])
        return Type.INT32 if narrow else Type.FLOAT32

    def _as_stored(self, value: Value) -> Value:
        dtype = DTYPES[type := self._stored_type(value)]
        return (
            value if dtype == value.dtype else Value(f"{value.name}_as_{type}", value.shape, dtype)
        )

    def _tensor(self, value: Value) -> Tensor:
        if value.name not in self._tensors:
            return self._g.constant(self._constants[value.name], self._stored_type(value))
        return self._tensors[value.name]

    def _float(self, value: Value) -> Tensor:
        if value.name in self._constants:
            return self._g.constant(self._constants[value.name])
        return self._g.convert(self._tensors[value.name], Type.FLOAT32)

    def _lower(self, call: Call) -> Tensor:
        g, output = self._g, call.output
        whole = is_integer(output.dtype)
        if call.op == "unit":
            return self._unit(call)
        if whole:
            found = integers.of_result(call, self._ranges) or self._refuse(call, " of integers")
            self._ranges[output.name] = found
            if any(value.name in self._rounded for value in call.inputs):
                self._rounded.add(output.name)
        if call.op in _MOVES:
            return self._move(call)
        if whole and call.op == "matmul":
            return self._integer_product(call)
        if whole and call.op == "astype" and self._is_widening(call):
            return self._tensor(call.inputs[0])
        if whole:
            self._check_exact(call)
        result = self._compute(call, *map(self._float, call.inputs), **dict(call.attributes))
        result = g.broadcast_to(result or self._refuse(call, " of these operands"), output.shape)
        return self._wrapped(result, call) if whole else result

    def _compute(self, call: Call, x: Tensor, *others: Tensor, **options: Any) -> Tensor | None:
        g, op, dtype = self._g, call.op, call.output.dtype
        match op:
            case "compose":
                return options["build"](g, x, *others)
            case "matmul" if x.shape[-1] == 1:
                # It has no sums, so it needs no quantising. Rotary angles could bear none.
                return g.reshape(g.apply("multiply", x, *others), call.output.shape)
            case "matmul":
                return self._product(call, x, *others)
            case "divide" | "sqrt" if call.output.name in self._before_jumps:
                result = lanes.UFUNCS[op](g, x, *others)
                return result and lanes.whole_if_exact(g, op, result, x, *others)
            case "power" if is_integer(dtype) and not lanes.is_exact_power(x, *others):
                return None
            case "astype" if dtype.kind == "b":
                return lanes.truth(g, x)
            case "astype":
                cut = is_integer(dtype) and not is_integer(call.inputs[0].dtype)
                return lanes.trunc(g, x) if cut else x
            case "sum" | "max" | "min":
                return g.reduce(op, x, options["axis"])
            case "any" | "all":
                return g.reduce("max" if op == "any" else "min", lanes.truth(g, x), options["axis"])
            case "argmax" | "argmin":
                x = x if op == "argmax" else functions.negative(g, x)
                return g.reduce("arg_max", x, options["axis"])
            case "cumsum":
                return _running_sum(g, x, options["axis"])
        rule = (dtype.kind == "b" and lanes.ON_BOOLS.get(op)) or lanes.UFUNCS.get(op)
        return (rule or self._refuse(call))(g, x, *others)

    def _product(self, call: Call, a: Tensor, b: Tensor) -> Tensor:
        if b.values is not None and not np.isfinite(b.values).all():
            self._refuse(call, " with a constant that holds an infinity or a NaN")
        if b.values is None or len(b.shape) != 2:
            return compose.matmul(self._g, a, b)
        if b not in self._weights:
            self._weights[b] = Weights.from_float(b.values)
        return compose.linear(self._g, a, self._weights[b])

    def _unit(self, call: Call) -> Tensor:
        (x,), unit = call.inputs, dict(call.attributes)["unit"]
        if x.name in self._rounded:
            self._refuse_inexact(call, self._ranges[x.name].largest)
        self._ranges[call.output.name] = Range(*unit_bounds(unit.spec)[1])
        return unit.apply(self._g, self._g.convert(self._tensor(x), self._stored_type(x)))

    def _move(self, call: Call) -> Tensor:
        g, options = self._g, dict(call.attributes)
        x, *others = map(self._tensor, call.inputs)
        match call.op:
            case "reshape":
                return g.reshape(x, options["shape"])
            case "transpose":
                return g.transpose(x, options["axes"])
            case "slice":
                return g.slice(x, as_slices(options["ranges"]))
            case "broadcast_to":
                return g.broadcast_to(x, options["shape"])
            case "take":
                return _take(g, x, **options)
        if any(part.type is not x.type for part in others):
            type = self._stored_type(call.output)
            if type is Type.FLOAT32 and is_integer(call.output.dtype):
                parts = zip(call.inputs, (x, *others), strict=True)
                wide = (self._ranges[it.name] for it, part in parts if part.type is Type.INT32)
                if any(it.largest > EXACT for it in wide):
                    self._rounded.add(call.output.name)
            x, *others = (g.convert(part, type) for part in (x, *others))
        return g.concatenate([x, *others], options["axis"])

    def _integer_product(self, call: Call) -> Tensor:
        """It is exact, as `matmul`'s is."""
        g, (a, b) = self._g, call.inputs
        if not (is_native(a.dtype) and is_native(b.dtype) and call.output.dtype == np.int32):
            self._refuse(call, f" of {a.dtype} and {b.dtype} exactly")
        left, right = (g.convert(self._tensor(it), self._stored_type(it)) for it in (a, b))
        left = left if a.shape[1:] else g.reshape(left, (1, -1))
        right = right if b.shape[1:] else g.reshape(right, (-1, 1))
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        shape = (*batch, left.shape[-2], right.shape[-1])
        return g.reshape(g.add_node(MatMul, [left, right], shape, Type.INT32), call.output.shape)

    def _is_widening(self, call: Call) -> bool:
        source = self._ranges.get(call.inputs[0].name)
        return source is not None and integers.of_dtype(call.output.dtype).holds(source)

    def _check_exact(self, call: Call) -> None:
        """A float that is cut to an integer is one that float32 holds."""
        read = [value for value in call.inputs if is_integer(value.dtype)]
        for value in (*read, call.output) if read else ():
            if (largest := self._ranges[value.name].largest) > EXACT:
                self._refuse_inexact(call, largest)

    def _refuse_inexact(self, call: Call, largest: int) -> NoReturn:
        reason = f" of integers that may reach {largest:,}, as float32 is exact to {EXACT:,}"
        self._refuse(call, reason, "convert them with .astype(np.float32)")

    def _wrapped(self, x: Tensor, call: Call) -> Tensor:
        """What lies outside its dtype wraps, as in NumPy."""
        g, value, limits = self._g, call.output, integers.of_dtype(call.output.dtype)
        if limits.holds(self._ranges[value.name]):
            return x
        if limits.largest > EXACT:
            # Only an unsigned dtype's lower limit can have been passed.
            self._refuse(call, f" in {value.dtype}", "use a signed dtype")
        self._ranges[value.name] = limits
        period = limits.high - limits.low + 1
        turns = g.apply("multiply", g.apply("add", x, -limits.low), 1 / period)
        return g.apply("add", g.apply("multiply", lanes.floor(g, turns), -period), x)

    def _refuse(self, call: Call, how: str = "", advice: str = "do it outside") -> NoReturn:
        raise origins.located(
            f"with precision='int8' all of a function runs on the device, which cannot do "
            f"np.{call.op}{how}; {advice}, or use another precision, at which the host does it",
            self._trace.origins[call.output.name],
        )


def _saturated(array: np.ndarray) -> np.ndarray:
    """What is finite stays so in float32, since a mask's 0 * finfo(float).min must be 0."""
    if array.dtype != np.float64:
        return array
    largest = np.finfo(np.float32).max
    return np.where(np.isinf(array), array, array.clip(-largest, largest))


def _before_jumps(calls: Sequence[Call]) -> set[str]:
    """The values that reach a rounding down or up, or a test of equality, through no product."""
    found: set[str] = set()
    for op, inputs, _, output in reversed(calls):
        cuts = op == "astype" and is_integer(output.dtype) and not is_integer(inputs[0].dtype)
        if cuts or op in _JUMPS or (output.name in found and op not in ("matmul", "compose")):
            found.update(value.name for value in inputs)
    return found


def _cast(source: Value, target: Value) -> Step:
    return step_of(Call("astype", (source,), (("dtype", target.dtype),), target))


def _along(g: GraphBuilder, x: Tensor, axis: int, cut: slice) -> Tensor:
    return g.slice(x, [slice(None)] * axis + [cut])


def _take(g: GraphBuilder, x: Tensor, indices: Sequence[int], axis: int) -> Tensor:
    """A slice for each run of neighbouring indices."""
    runs = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    cuts = (slice(run[0][1], run[-1][1] + 1) for run in (list(run) for _, run in runs))
    return g.concatenate([_along(g, x, axis, cut) for cut in cuts], axis)


def _running_sum(g: GraphBuilder, x: Tensor, axis: int) -> Tensor:
    """Hillis and Steele's scan: each round adds what lies twice as far back."""
    for back in (1 << bit for bit in range((x.shape[axis] - 1).bit_length())):
        done, rest = _along(g, x, axis, slice(back)), _along(g, x, axis, slice(back, None))
        x = g.concatenate([done, g.apply("add", rest, _along(g, x, axis, slice(-back)))], axis)
    return x
