"""What starts each iteration: a loop's counter, or for a call, the inputs."""

from typing import NamedTuple

from amaranth import Const, Mux, Signal, Value

from .stages import Stages


class LoopSignals(NamedTuple):
    """A loop controller's outputs, each valid in an iteration's first cycle."""

    counter: Value
    first: Value
    #: A pulse at the start of the last iteration.
    ending: Value


def run_loop(stages: Stages, begin: Value) -> LoopSignals:
    """Start an iteration at `begin`, and one more every II until all have started."""
    m, name = stages.m, stages.name
    trips, ii = stages.schedule.region.trips, stages.schedule.ii
    counter, again = Signal(range(trips), name=f"{name}_counter"), Signal(name=f"{name}_again")
    last = counter == trips - 1
    m.d.comb += stages.start.eq(begin | again)
    with m.If(stages.start):
        m.d.sync += counter.eq(Mux(last, 0, counter + 1) if trips & (trips - 1) else counter + 1)
    # After its first cycle, an iteration has moved the counter on: to 0 if it is the last.
    m.d.sync += again.eq(stages.pulse(ii - 1) & (~last if ii == 1 else counter != 0))
    return LoopSignals(counter, ~again, again & last)


def run_calls(stages: Stages, offered: Value) -> None:
    """Start a call when its inputs are `offered`, and the calls before it allow."""
    m, schedule, ii = stages.m, stages.schedule, stages.schedule.ii
    free: Value = Const(1)
    if ii > 1 and all(use.cycles <= ii for use in schedule.spans().values()):
        free = Signal(init=1, name="free")
        with m.If(stages.start | stages.pulse(ii - 1)):
            m.d.sync += free.eq(~stages.start)
    elif ii > 1:
        # Calls take turns on a resource, so while one runs, another must start in step with it.
        periods = -(-schedule.depth // ii)
        phase, left = Signal(range(ii), name="phase"), Signal(range(periods + 1), name="periods")
        free = phase == 0
        with m.If(stages.start | ~free | (left != 0)):
            m.d.sync += phase.eq(Mux(phase == ii - 1, 0, phase + 1))
        with m.If(stages.start):
            m.d.sync += left.eq(periods - 1)
        with m.Elif(free & (left != 0)):
            m.d.sync += left.eq(left - 1)
    m.d.comb += stages.start.eq(free & offered)
