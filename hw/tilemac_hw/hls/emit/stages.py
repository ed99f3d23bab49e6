"""A region's pipeline stages: a valid pulse for each, and the registers between them."""

from amaranth import Const, Module, Shape, Signal, Value

from ..ir.graph import Op
from ..schedule import Schedule

#: A longer wait is cheaper as a counter than as a shift register.
_LONGEST_SHIFT = 12


def shape_of(op: Op) -> Shape:
    return Shape(op.bits, signed=op.low < 0)


def name_of(op: Op) -> str:
    return f"line{op.place.line}_{op.kind.name.lower()}"


class Stages:
    """Iterations start at least `ii` cycles apart, so one register keeps a value for that long."""

    def __init__(self, m: Module, schedule: Schedule, name: str) -> None:
        self.m, self.schedule, self.name = m, schedule, name
        #: Whoever controls the region sets this in the first cycle of each iteration.
        self.start = Signal(name=f"{name}_start")
        self._pulses: dict[int, Signal] = {0: self.start}
        self._known: dict[int, Value] = {}
        self._kept: dict[Op, list[Signal]] = {}
        #: Values that stay as they are for as long as the region runs.
        self.steady: set[Op] = set()

    def pulse(self, cycle: int) -> Signal:
        """Set when an iteration is in that cycle."""
        if cycle not in self._pulses:
            self._pulses[cycle] = Signal(name=f"{self.name}_at{cycle}")
        return self._pulses[cycle]

    def offer(self, cycle: int, pulse: Value) -> None:
        """Name a pulse that exists anyway, from which later ones can be timed."""
        self._known[cycle] = pulse

    def signal(self, op: Op) -> Signal:
        """An operation's value, in the cycle when it is ready."""
        if op not in self._kept:
            self._kept[op] = [Signal(shape_of(op), name=name_of(op), reset_less=True)]
        return self._kept[op][0]

    def value(self, op: Op, cycle: int) -> Value:
        """An operation's value, in that cycle of the same iteration."""
        if op.is_const:
            return Const(op.low)
        first = self.signal(op)
        if op in self.steady:
            return first
        ready, ii, kept = self.schedule.ready[op].cycle, self.schedule.ii, self._kept[op]
        assert cycle >= ready
        steps = -((ready - cycle) // ii)
        while len(kept) <= steps:
            later = Signal(first.shape(), name=f"{first.name}_kept{len(kept)}", reset_less=True)
            if ii == 1:
                self.m.d.sync += later.eq(kept[-1])
            else:
                with self.m.If(self.pulse(ready + (len(kept) - 1) * ii)):
                    self.m.d.sync += later.eq(kept[-1])
            kept.append(later)
        return kept[steps]

    def finish(self) -> None:
        """Drive each pulse that was asked for, from the nearest one before it."""
        before, pulse = 0, Value.cast(self.start)
        for cycle in sorted((self._pulses.keys() | self._known.keys()) - {0}):
            if cycle in self._known:
                pulse = self._known[cycle]
            else:
                pulse = self._delay(pulse, cycle - before)
            if cycle in self._pulses:
                self.m.d.comb += self._pulses[cycle].eq(pulse)
            before = cycle

    def _delay(self, pulse: Value, cycles: int) -> Value:
        while cycles:
            step = min(cycles, self.schedule.ii)
            if step <= _LONGEST_SHIFT:
                step, later = 1, Signal(name=f"{self.name}_pulse")
                self.m.d.sync += later.eq(pulse)
                pulse = later
            else:
                left = Signal(range(step + 1), name=f"{self.name}_timer")
                with self.m.If(pulse):
                    self.m.d.sync += left.eq(step)
                with self.m.Elif(left != 0):
                    self.m.d.sync += left.eq(left - 1)
                pulse = Signal(name=f"{self.name}_timeout")
                self.m.d.sync += pulse.eq(left == 2)
            cycles -= step
        return pulse
