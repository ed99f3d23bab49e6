"""The arithmetic of `FloatVector`'s docstring, a part of the pipeline for each of its lines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.floats import FloatVector, Function, Operation, Result, Source
from tilemac_spec.formats import NAN_BITS

from ....pipeline import delay
from ...records import command_layout
from ..scalers import loan_signature, register
from . import arithmetic
from .arithmetic import Stages, flushed, is_nan, significand
from .functions import Functions
from .operands import source_of, steps_signature

#: The most steps that can lie between the lanes' start and the part that takes each operand.
_WAITING = {"b": 8, "c": 16, "d": 32, "e": 64}


class _Values(NamedTuple):
    """A value for each lane, in the cycles with `valid`."""

    valid: Any
    lanes: Sequence[Any]


class FloatLanes(wiring.Component):
    """Gives each step's `values`, and then its `results`, which have the command's type.

    A part that the command does not use takes 1 cycle. Otherwise `a` takes 4 if it is an integer, a
    sum 7, a comparison 3, a product 6, the function 12 (6 for REMAINDER) and an integer result 3.
    Each of the two products borrows the `multipliers` of one row of the integer lanes' scalers.
    It takes a step a cycle, and never stalls.
    """

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        super().__init__(
            {"command": In(command_layout(FloatVector)), "start": In(1)}
            | {"steps": In(steps_signature(lanes))}
            | {"multipliers": Out(loan_signature(lanes)).array(2)}
            | {"computed": Out(1), "values": Out(32).array(lanes)}
            | {"converted": Out(1), "results": Out(32).array(lanes)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command, steps = self.command, self.steps

        def setting(name: str, value: Any) -> Signal:
            return register(m, self.start, name, value)

        used = {n: setting(f"uses_{n}", source_of(command[n]) != Source.NONE) for n in _WAITING}
        same = {n: setting(f"same_{n}", source_of(command[n]) == Source.SAME) for n in _WAITING}
        operation = setting("operation", command.operation)
        selects = setting("selects", command.operation == Operation.SELECT)
        integers = Source.COLUMN, Source.INT8, Source.INT32, Source.SUMS
        take = {name: Signal(name=f"take_{name}") for name in _WAITING}
        waiting = {name: self._wait(m, name, used[name], take[name]) for name in _WAITING}

        def operand(name: str, x: _Values) -> list[Any]:
            pairs = zip(x.lanes, waiting[name], strict=True)
            return [Mux(same[name], own, flushed(other)) for own, other in pairs]

        x = _Values(steps.valid, steps.a)
        x = _convert(m, x, setting("integer", source_of(command.a).matches(*integers)))
        before_b = x
        x = _join(m, x, used["b"], operation, operand("b", x), operand("c", x))
        m.d.comb += take["b"].eq(before_b.valid)
        m.d.comb += take["c"].eq(Mux(selects, before_b.valid, x.valid))
        x = _scale(m, x, used["c"] & ~selects, operand("c", x), self.multipliers[0], "c")
        x = self._apply(m, x, setting("function", command.function))
        m.d.comb += take["d"].eq(x.valid)
        x = _scale(m, x, used["d"], operand("d", x), self.multipliers[1], "d")
        m.d.comb += take["e"].eq(x.valid)
        x = _either(m, "after_e", x, (used["e"], _add(m, x, used["e"], operand("e", x), "e")))
        results = _finish(m, x, setting("result", command.result))

        m.d.comb += [self.computed.eq(x.valid), self.converted.eq(results.valid)]
        m.d.comb += [Cat(self.values).eq(Cat(x.lanes)), Cat(self.results).eq(Cat(results.lanes))]
        return m

    def _wait(self, m: Module, name: str, used: Any, take: Any) -> list[Any]:
        """An operand waits in a ring for its part, since the way there differs by command."""
        m.submodules[f"waiting_{name}"] = ring = memory.Memory(
            shape=32 * self._lanes, depth=_WAITING[name], init=[]
        )
        write, read = ring.write_port(), ring.read_port(domain="comb")
        m.d.comb += write.en.eq(self.steps.valid & used)
        m.d.comb += write.data.eq(Cat(getattr(self.steps, name)))
        for port, moves in (write, self.steps.valid), (read, take):
            with m.If(moves):
                m.d.sync += port.addr.eq(port.addr + 1)
        return [read.data.word_select(lane, 32) for lane in range(self._lanes)]

    def _apply(self, m: Module, x: _Values, function: Signal) -> _Values:
        m.submodules.functions = functions = Functions(self._lanes)
        used = (function != Function.NONE) & (function != Function.ABS)
        m.d.comb += [functions.function.eq(function), functions.valid.eq(x.valid & used)]
        m.d.comb += [port.eq(lane) for port, lane in zip(functions.values, x.lanes, strict=True)]
        plain = [Cat(lane[:31], lane[31] & (function != Function.ABS)) for lane in x.lanes]
        applied = _Values(functions.done, functions.results)
        return _either(m, "after_function", _Values(x.valid, plain), (used, applied))


def _either(m: Module, name: str, chosen: _Values, *others: tuple[Any, _Values]) -> _Values:
    """A register for the last of the `others` whose condition holds, or else for the first."""
    for used, (valid, lanes) in others:
        pairs = zip(lanes, chosen.lanes, strict=True)
        chosen = _Values(Mux(used, valid, chosen.valid), [Mux(used, *pair) for pair in pairs])
    lanes = [register(m, chosen.valid, name, lane, 32) for lane in chosen.lanes]
    return _Values(delay(m, chosen.valid, 1, name=f"{name}_valid", reset=True), lanes)


def _convert(m: Module, x: _Values, integer: Any) -> _Values:
    at = Stages.following(m, x.valid & integer, arithmetic.FROM_INTEGER_LATENCY, "convert")
    converted = _Values(at.valid[-1], [arithmetic.from_integer(at, lane) for lane in x.lanes])
    floats = _Values(x.valid, [flushed(lane) for lane in x.lanes])
    return _either(m, "after_a", floats, (integer, converted))


def _add(m: Module, x: _Values, used: Any, addends: Sequence[Any], name: str) -> _Values:
    at = Stages.following(m, x.valid & used, 1 + arithmetic.ADD_LATENCY, f"add_{name}")
    pairs = ((at(0, "x", own), at(0, "y", y)) for own, y in zip(x.lanes, addends, strict=True))
    return _Values(at.valid[-1], [arithmetic.add(at.after(1), *pair) for pair in pairs])


def _join(
    m: Module, x: _Values, used: Any, operation: Any, b: Sequence[Any], c: Sequence[Any]
) -> _Values:
    adds = operation <= Operation.SUBTRACT
    addends = [Cat(y[:31], y[31] ^ (operation == Operation.SUBTRACT)) for y in b]
    sums = _add(m, x, used & adds, addends, "b")
    at = Stages.following(m, x.valid & used & ~adds, 1 + arithmetic.COMPARE_LATENCY, "compare")
    compared = [
        arithmetic.compare(at.after(1), operation, at(0, "a", own), at(0, "b", y), at(0, "c", z))
        for own, y, z in zip(x.lanes, b, c, strict=True)
    ]
    return _either(m, "after_b", x, (used, _Values(at.valid[-1], compared)), (used & adds, sums))


def _scale(
    m: Module, x: _Values, used: Any, factors: Sequence[Any], loan: Any, name: str
) -> _Values:
    at = Stages.following(m, x.valid & used, 1 + arithmetic.MULTIPLY_LATENCY, f"multiply_{name}")
    m.d.comb += loan.valid.eq(at.valid[1])
    products = []
    for lane, pair in enumerate(zip(x.lanes, factors, strict=True)):
        own, factor = at(0, "x", pair[0]), at(0, "y", pair[1])
        m.d.comb += loan.left[lane].eq(at(0, "left", significand(pair[0])))
        m.d.comb += loan.right[lane].eq(at(0, "right", significand(pair[1])))
        products.append(arithmetic.multiply(at.after(1), own, factor, loan.products[lane]))
    return _either(m, f"after_{name}", x, (used, _Values(at.valid[-1], products)))


def _finish(m: Module, x: _Values, result: Signal) -> _Values:
    whole, narrow = result.matches(Result.INT32, Result.INT8), result == Result.INT8
    at = Stages.following(m, x.valid & whole, arithmetic.TO_INTEGER_LATENCY, "finish")
    integers = _Values(at.valid[-1], [arithmetic.to_integer(at, lane, narrow) for lane in x.lanes])
    floats = _Values(x.valid, [Mux(is_nan(lane), NAN_BITS, lane) for lane in x.lanes])
    return _either(m, "result", floats, (whole, integers))
