"""Each operation as logic, in its cycle."""

import operator
from collections import defaultdict
from collections.abc import Callable

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ..bind import Multiplier
from ..ir.graph import Kind, Memory, Op, Port
from ..schedule import Schedule, timing
from . import arithmetic, control, shared
from .shared import Turn
from .stages import Stages, name_of

_OPERATORS: dict[Kind, Callable[..., Value]] = {
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
    Kind.LT: arithmetic.less_than,
    Kind.EQ: operator.eq,
    Kind.SELECT: Mux,
    Kind.WRAP: Value.cast,
    Kind.NARROW: Value.cast,
}
#: For each of a loop's imports, when to take it, and its value then.
_Imports = list[tuple[Value, Value]]


class Datapath:
    """All of a function but its handshakes. `beats` has the turns on each port."""

    def __init__(self, schedule: Schedule, multipliers: list[Multiplier], offered: Value) -> None:
        self.m = Module()
        self.beats: dict[Port, list[Turn]] = defaultdict(list)
        self._multiplies: dict[Op, Turn] = {}
        self._early = {op for multiplier in multipliers for op in multiplier.early}
        self._loads: dict[Memory, list[Turn]] = defaultdict(list)
        self._stores: dict[Memory, list[Turn]] = defaultdict(list)

        call = Stages(self.m, schedule, "call")
        control.run_calls(call, offered)
        self._region(call, None, [])
        for number, multiplier in enumerate(multipliers):
            turns = [self._multiplies[op] for op in multiplier.ops if op not in self._early]
            early = [self._multiplies[op] for op in multiplier.early]
            shared.multiplier(self.m, turns, early, f"multiplier{number}")
        for bank, loads in self._loads.items():
            shared.ram(self.m, bank, loads, self._stores[bank])

    def _region(self, here: Stages, loop: control.LoopSignals | None, given: _Imports) -> None:
        m, inner = self.m, {}
        for op in here.schedule.region.ops:
            cycle, signal = here.schedule.start[op].cycle, here.signal(op)
            if op.kind is Kind.LOOP:
                inner[op] = self._loop(here, op)
            elif op.kind is Kind.RESULT:
                m.d.comb += signal.eq(inner[op.args[0]].signal(op.detail))
            elif op.kind is Kind.IMPORT:
                with m.If(given[op.detail][0]):
                    m.d.sync += signal.eq(given[op.detail][1])
            elif loop and op.kind in (Kind.COUNTER, Kind.FIRST):
                m.d.comb += signal.eq(loop.counter if op.kind is Kind.COUNTER else loop.first)
            elif op.kind is Kind.STATE:
                m.d.comb += signal.eq(self._state(here, op, cycle))
            elif op in here.schedule.held:
                cycle -= op in self._early
                args = self._args(here, op, cycle)
                when = here.pulse(cycle) & args[-1][0] if op.condition else here.pulse(cycle)
                self._take_turn(op, Turn(when, args, signal))
            else:
                m.d.comb += signal.eq(self._logic(here, op, cycle))
        here.finish()

    def _args(self, here: Stages, op: Op, cycle: int) -> list[Value]:
        return [here.value(arg, cycle) for arg in op.args]

    def _state(self, here: Stages, op: Op, cycle: int) -> Value:
        """Calls may be any distance apart, so a static has a register of its own."""
        assert op.next is not None
        shape = here.signal(op).shape()
        kept = Signal(shape, init=Const(op.detail.initial, shape).value, name=f"{name_of(op)}_held")
        written = cycle if op.next.is_const else max(cycle, here.schedule.ready[op.next].cycle)
        new = here.value(op.next, written)
        with self.m.If(here.pulse(written)):
            self.m.d.sync += kept.eq(new)
        # The call before may be writing it in this very cycle.
        return Mux(here.pulse(written), new, kept) if written == cycle + here.schedule.ii else kept

    def _loop(self, outer: Stages, op: Op) -> Stages:
        schedule, cycle = outer.schedule.loops[op], outer.schedule.start[op].cycle
        body = Stages(self.m, schedule, f"line{op.place.line}_loop")
        loop = control.run_loop(body, outer.pulse(cycle))
        outer.offer(cycle + schedule.last_start, loop.ending)
        if schedule.latency <= outer.schedule.ii:
            body.steady = {op for op in schedule.region.ops if op.kind is Kind.IMPORT}
        values = self._args(outer, op, cycle - 1)
        self._region(body, loop, [(outer.pulse(cycle - 1), value) for value in values])
        return body

    def _take_turn(self, op: Op, turn: Turn) -> None:
        if op.kind is Kind.MUL:
            self._multiplies[op] = turn
        elif op.kind in (Kind.LOAD, Kind.STORE):
            (self._loads if op.kind is Kind.LOAD else self._stores)[op.detail].append(turn)
        else:
            self.beats[op.detail].append(turn)

    def _logic(self, here: Stages, op: Op, cycle: int) -> Value:
        args = self._args(here, op, cycle)
        match op.kind:
            case Kind.ADD | Kind.SUB:
                return arithmetic.add(args[0], args[1], op.bits, subtract=op.kind is Kind.SUB)
            case Kind.SHL:
                return args[0].shift_left(op.detail)
            case Kind.SHR:
                return args[0].shift_right(op.detail)
            case Kind.LT if op.args[1].equals(0):
                return args[0][-1]
            case Kind.PACK:
                return Cat(shared.resized(lane, op.detail) for lane in args)
            case Kind.LOOKUP:
                return shared.table(
                    self.m, op.detail, args[0], op.bits, registered=timing.is_rom(op)
                )
            case Kind.CARRY:
                # The iteration before is one II further on.
                assert op.next is not None
                return Mux(*args, here.value(op.next, cycle + here.schedule.ii))
        return _OPERATORS[op.kind](*args)
