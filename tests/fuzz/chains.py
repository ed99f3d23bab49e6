"""Chains of jobs that wait in a ring together, some dependent, some overlapping and some faulty.

The RTL and the model each run a chain through the driver, and must agree on every job's outcome
and on all of memory. So what a faulty job does before its fault is either unseen or done again.
"""

import collections
import contextlib
import dataclasses
import random

from tests.fuzz.generator import BUFFER_BYTES, Generator, conflict
from tests.fuzz.rounds import Disagreement
from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_sim.model import accesses
from tilemac_spec.commands import SLOTS, Fill, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode
from tilemac_spec.memory import PAGE_BYTES, Window
from tilemac_spec.registers import OVERLAP

MEMORY_BYTES, CHAIN_JOBS = 128 << 10, 6
#: The data's buffers follow one another, and after them is one whose bytes are never compared.
BUFFERS = 4
UNSEEN = BUFFERS * BUFFER_BYTES
UNKNOWN_OPCODE = b"\x7f".ljust(64, b"\0")


@dataclasses.dataclass
class Job:
    commands: list
    #: One record more, at which the job faults.
    bad: bytes = b""
    overlaps: bool = False
    #: Whether another context submits it, whose windows are elsewhere.
    foreign: bool = False


class Chains:
    """Makes chains for a device whose data lies at `address`."""

    def __init__(self, rng, config, address):
        self.rng, self.config = rng, config
        self.offsets = [0, *(BUFFER_BYTES * rng.randrange(BUFFERS) for _ in range(SLOTS - 1))]
        self.bases = [address + offset for offset in self.offsets]
        # Each has arenas of its own, so one's loads seldom meet the other's commands.
        self.generators = [Generator(rng, config, self.bases, vector=True) for _ in range(2)]
        self._last = Job([])

    def setup(self):
        jobs = [Job(generator.setup()) for generator in self.generators]
        self._last = jobs[-1]
        return jobs

    def chain(self):
        rng, jobs = self.rng, [self._last]
        while len(jobs) <= CHAIN_JOBS:
            if rng.random() < 0.1:
                jobs.append(Job([self._unseen_store(0)], foreign=True))
                continue
            generator, overlaps = rng.choice(self.generators), rng.random() < 0.6
            commands = [generator.load(), *generator.commands(rng.choice((1, 4, 9, 40)))]
            commands += generator.reveal() * (rng.random() < 0.6)
            if overlaps:
                before = next(job for job in reversed(jobs) if not job.foreign)
                commands = self._clear_of(before, commands) or [generator.store()]
            if rng.random() < 0.75:
                jobs.append(Job(generator.with_tokens(commands), overlaps=overlaps))
                continue
            loads = [command for command in commands if command.UNIT is Unit.LOAD]
            loads = loads[: rng.choice((0, 1, 3, 20))]
            slow = [self._unseen_store(UNSEEN)] * (rng.random() < 0.6)
            jobs.append(Job([*slow, *loads], self._bad(), overlaps))
            if loads:
                jobs.append(Job(loads))
        self._last = next(job for job in reversed(jobs) if not job.foreign)
        return jobs[1:]

    def _clear_of(self, before, commands):
        """The commands without the loads that would break OVERLAP's promise."""

        def touched(command):
            return accesses.of(command, self.config, self.bases)

        earlier = [access for command in before.commands for access in touched(command)]
        return [c for c in commands if c.UNIT is not Unit.LOAD or not conflict(earlier, touched(c))]

    def _unseen_store(self, offset):
        return Store(
            slot=0, offset=offset, accumulator=0, columns=1, planes=self.rng.randint(1, 200)
        )

    def _bad(self):
        """A record that faults in one way only, and changes nothing."""
        config, beyond = self.config, MEMORY_BYTES - self.bases[0]
        arena = self.generators[0].arenas[accesses.Space.WEIGHT]
        load = {"target": Scratchpad.WEIGHT, "local": arena.start, "length": 1, "slot": 0}
        store = {"slot": 0, "accumulator": 0, "columns": 1}
        matmul = {"activation": 0, "weight": 0, "weight_row_stride": 0, "points": 1, "depth": 1}
        commands = [
            Load(**load, offset=beyond + PAGE_BYTES),
            Load(**load, wait=Unit.MATRIX),
            Store(**store, offset=beyond),
            Store(**store, offset=beyond + PAGE_BYTES),
            Store(**store | {"accumulator": config.accumulator_rows}, offset=UNSEEN),
        ]
        commands += [Fill(target=it, local=it.size(config), length=1) for it in Scratchpad]
        commands.append(Matmul(**matmul, accumulator=0, wait=Unit.STORE))
        return self.rng.choice([UNKNOWN_OPCODE, *(encode([command]) for command in commands)])


class Player:
    """One device, with its data and a second context."""

    def __init__(self, driver, contents):
        self.context = driver.context
        self.other = driver.open_context(16 << 10) if driver.config.contexts > 1 else None
        self.data = self.context.allocate(UNSEEN + 64)
        self.foreign = self.other and self.other.allocate(64)
        self.data.write(contents)
        # Memory answers with an error there.
        page = MEMORY_BYTES // PAGE_BYTES
        self.context.set_window(1, Window(page, page, readable=True, writable=True)).wait()

    def run(self, jobs, offsets):
        """Each job's fault or None, and the data afterwards."""
        fences, memory = [], bytearray(UNSEEN)
        for job in jobs:
            records = encode(job.commands) + job.bad
            if not job.foreign:
                slots = [(self.data, offset) for offset in offsets]
                fences.append(self.context.submit(records, slots, OVERLAP * job.overlaps))
            elif self.other:
                fences.append(self.other.submit(records, [self.foreign], OVERLAP))
        for context in filter(None, (self.context, self.other)):
            context.synchronize()
        self.data.read(memory)
        return [_outcome(fence) for fence in fences], memory


def _outcome(fence):
    """The commands' own address is the allocator's choice, which depends on timing."""
    if not (error := fence.error):
        return None
    own = fence.entry.first + 64 * error.command
    return error.cause.name, error.command, "own" if error.address == own else error.address


def play(seed, config, *, uri="sim", chains=5):
    """Run chains on a new device whose timing comes from the seed. Returns the kinds of job."""
    rng, kinds = random.Random(seed), collections.Counter()
    latency, stall = rng.choice((1, 2, 5, 12, 40, 100)), rng.choice((0, 0, 0.1, 0.3, 0.6))
    timing = f"{uri}{'&' if '?' in uri else '?'}latency={latency}&stall={stall}&seed={seed}&"
    contents = rng.randbytes(UNSEEN)
    with contextlib.ExitStack() as stack:
        uris = (f"{start}memory={MEMORY_BYTES}" for start in (timing, "model?"))
        rtl, model = (
            Player(stack.enter_context(Driver(connect(it, config))), contents) for it in uris
        )
        maker = Chains(rng, config, rtl.data.address)
        for jobs in [maker.setup(), *(maker.chain() for _ in range(chains))]:
            (found, memory), (wanted, right) = (it.run(jobs, maker.offsets) for it in (rtl, model))
            if found != wanted or memory != right:
                wrong = [at for at in range(UNSEEN) if memory[at] != right[at]]
                lines = [f"round {seed}: the device reported {found}, and the model {wanted}"]
                lines += [f"{len(wrong)} bytes differ, from {wrong[:1]}", *map(str, jobs)]
                raise Disagreement("\n".join(lines))
            kinds.update(outcome[0] for outcome in found if outcome)
            kinds.update("overlapping" if job.overlaps else "in turn" for job in jobs)
    return kinds
