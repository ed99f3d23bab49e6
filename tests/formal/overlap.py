"""While two jobs are in the engine, each keeps its own faults, commands, windows and fence."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tests.formal.harness import Proof
from tilemac_hw.engine.interface import JOB
from tilemac_hw.engine.records import UNITS
from tilemac_hw.pipeline import fires
from tilemac_spec.commands import INDEX_BITS


class SequencerProof(Proof):
    """The units do as they like. A staged job may be withdrawn, but does not change until taken."""

    def __init__(self, sequencer, **options):
        super().__init__(sequencer.Sequencer(INDEX_BITS, overlap=True), **options)

    def describe(self, m, dut):
        job, front, past = dut.job, dut.lookahead, self.past
        offered, fetched = job.p.as_value(), dut.fetched.as_value()
        staged = Signal()
        m.d.sync += staged.eq((staged | job.valid) & ~fires(job))
        self.assume(~staged | (offered == past(offered)))
        taken = Signal(JOB)
        with m.If(fires(job)):
            m.d.sync += taken.eq(job.p)
        faulted, read_fault = dut.fault.cause.any(), dut.read_fault.cause.any()
        # Whether the front has met a fault, or lost its work, since it turned to the next job.
        turned = front.ahead & past(front.ahead)
        troubled = Signal()
        m.d.sync += troubled.eq(turned & (troubled | front.failing | read_fault | front.front_halt))

        # The front turns only when it has finished, and only to a job with the same windows.
        may_turn = dut.running & front.drained & job.valid & job.p.follows
        self.claim(~front.ahead | turned | past(may_turn) & front.front_halt)
        self.claim(~turned | (fetched == offered))
        # A job goes on from there only if all of that went well. Any other starts from a reset.
        self.claim(~fires(job) | dut.halt | turned & ~troubled & ~front.front_halt)
        self.claim(~dut.halt | front.front_halt & ~dut.reading & ~dut.writing & ~front.ahead)
        self.claim(~dut.reading | past(dut.reading | dut.quiet & dut.halt))
        # A fault of the next job stops the front within two cycles, and never the running job.
        self.claim(~(past(troubled) & turned) | front.front_halt & ~dut.reading)
        others = Cat(dut.abort, dut.units_fault.cause, dut.write_fault.cause).any()
        own = dut.running & (others | read_fault & ~front.ahead)
        self.claim((faulted & ~past(faulted)) == past(own))
        self.claim(dut.halt | dut.writing)
        whole = dut.reading & ~front.front_halt & (fetched == taken.as_value())
        self.claim(dut.halt | front.ahead | whole)
        # Each job ends once: with a fault, or done when its own commands have all retired.
        self.claim((past(dut.running) & ~dut.running) == (dut.done | past(own)))
        self.claim(~dut.done | past((dut.retired == taken.count) & ~own))
        self.claim(~fires(job) | ~dut.running & ~faulted)
        self.claim(front.handover == (dut.done & front.ahead))

        self.cover(self.ever(front.handover & fires(job)) & front.handover & fires(job))
        self.cover(self.ever(front.handover & troubled) & dut.running & ~dut.halt)
        self.cover(past(front.ahead) & faulted)

        # Amaranth numbers the states as they are first named.
        idle, settling, stopped, running, turning, ahead, handover = (
            self.probe("fsm_state", 3) == number for number in range(7)
        )
        self.lemma(Cat(idle, settling, running, stopped, turning, ahead, handover).any())
        self.lemma(dut.halt == (idle | settling | stopped))
        self.lemma(dut.running == (settling | running | turning | ahead))
        self.lemma((faulted == stopped) & (front.handover == handover))
        self.lemma(front.ahead == (turning | ahead | handover))
        self.lemma((turned == (ahead | handover)) & (~front.ahead | staged))
        self.lemma(~dut.running | (self.probe("count", INDEX_BITS) == taken.count))
        self.lemma(~settling | (fetched == taken.as_value()))
        spoilt = self.probe("spoilt")
        self.lemma(~turned | (spoilt == troubled) & (spoilt | dut.reading & ~front.front_halt))
        self.lemma(~turning | dut.reading)


DEPTH = 2
#: `job` is the checker's: the number of the job that a command belongs to.
ORDER = data.StructLayout({"command": data.StructLayout({"wait": UNITS}), "job": 2, "odd_job": 1})


class BarredQueue(wiring.Component):
    """A command queue with its barrier, as the matrix unit and the store unit have."""

    def __init__(self, tokens):
        self._queue, self._barrier = tokens.CommandQueue(ORDER, depth=DEPTH), tokens.Barrier()
        channel = stream.Signature(ORDER)
        super().__init__(
            {"i": In(channel), "o": Out(channel), "available": In(UNITS), "take": Out(UNITS)}
            | {"ahead": In(1), "handover": In(1), "hold": Out(1)}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.queue = queue = self._queue
        m.submodules.barrier = barrier = self._barrier
        wiring.connect(m, wiring.flipped(self.i), queue.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += [queue.available.eq(self.available), self.take.eq(queue.take)]
        m.d.comb += [barrier.ahead.eq(self.ahead), barrier.handover.eq(self.handover)]
        m.d.comb += [queue.i.p.odd_job.eq(barrier.entering), barrier.oldest.eq(queue.o.p.odd_job)]
        m.d.comb += [queue.hold.eq(barrier.hold), self.hold.eq(barrier.hold)]
        return m


class BarrierProof(Proof):
    """No command of the next job starts or takes a token, and none of the running job is held."""

    def __init__(self, tokens, **options):
        super().__init__(BarredQueue(tokens), **options)

    def describe(self, m, dut):
        running = self.tally(dut.handover, 0, bits=2)
        following = (running + 1)[:2]
        staying = self.past(dut.ahead & ~dut.handover)
        self.assume((~dut.handover | dut.ahead) & (~staying | dut.ahead))
        self.assume(dut.i.p.job == (running + dut.ahead)[:2])

        level = self.queue_level("queue.queue.", DEPTH)
        for place in range(DEPTH + 1):
            item = ORDER(self.queue_item("queue.queue.", DEPTH, ORDER.size, place))
            absent = level <= place
            # A job has not finished while any of its commands waits.
            self.assume(absent | ~dut.handover | (item.job == following))
            self.lemma(absent | (item.job == running) | (item.job == following) & staying)
            self.lemma(absent | (item.odd_job == item.job[0]))
        self.lemma(self.probe("barrier.odd") == running[0])

        oldest = self.probe("queue.queue.fifo.r_rdy")
        self.claim(~(dut.o.valid | dut.take.any()) | oldest & (dut.o.p.job == running))
        self.claim(~(oldest & dut.hold) | (dut.o.p.job != running))
        self.cover(self.ever(oldest & dut.hold) & (running == 2) & fires(dut.o))


class DispatcherProof(Proof):
    """A job `follows` only one of its own context, and a job that is done moves only its fence."""

    CONTEXTS = 3

    def __init__(self, dispatcher, **options):
        super().__init__(dispatcher.Dispatcher(self.CONTEXTS, assists=True), **options)

    def describe(self, m, dut):
        job, past, rings = dut.engine.job, self.past, range(self.CONTEXTS)
        stages = Cat(self.probe(f"ring_{n}.advance_head") for n in rings)
        # The firmware stages one job at a time.
        self.assume(((stages & stages - 1) == 0) & ~(stages.any() & dut.staged))
        # The context of the job taken last, unless a reset of the core has stopped it since.
        owner, live = Signal.like(dut.staged_context), Signal()
        with m.If(fires(job)):
            m.d.sync += [owner.eq(dut.staged_context), live.eq(1)]
        with m.If(~dut.run):
            m.d.sync += live.eq(0)

        self.claim(~(live & job.valid & job.p.follows) | (dut.staged_context == owner))
        windows = dut.engine.windows.as_value()
        self.claim(~(live & past(live)) | past(fires(job)) | (windows == past(windows)))
        for n, fence in enumerate(dut.fences):
            left_alone = past(dut.run & ~self.probe(f"ring_{n}.set_fence"))
            signalled = past(dut.engine.done & dut.assisted & (owner == n))
            self.claim(~left_alone | (fence[4:] == (past(fence[4:]) + signalled)[: len(fence) - 4]))
        self.cover(live & job.valid & job.p.follows & (owner == 2) & past(dut.engine.done))

        self.lemma(self.probe("running_context", owner.shape()) == owner)
        self.lemma(~live | dut.staged & ~job.p.follows | (dut.staged_context == owner))
