"""Connects an array to its port where the function goes through it in order, under conditions.

Each word of the port needs one access that stands for it, in the right turn. That is checked by
working out the addresses and conditions of every iteration, so those must follow from the loop
counters. A condition on the data is allowed too: where it fails, a result's word is still zero.
Where none of this works, the obstacle is kept for the report.
"""

import functools
import itertools
import operator
from dataclasses import dataclass

import numpy as np

from ..ir import arithmetic
from ..ir.builder import Builder
from ..ir.conditions import Conjunction, any_of, conjunction
from ..ir.graph import Instance, Kind, Obstacle, Op, Program, Region, Transfer
from ..ir.iterations import Iterations
from ..ir.linear import Linear, linear
from ..ir.liveness import arrange
from ..language.directives import MIN
from .buffers import accesses_of
from .compaction import final_count

#: Accesses, over all iterations, that are checked.
_MOST_INSTANCES = 1 << 22
_IN_ORDER = "in row-major order, with the loop unrolled by the number of banks if it has several"
_SLOWER = Obstacle(
    "a direct connection to its port would make the II larger",
    "go through it in one loop nest, under no condition",
)


class _Blocked(Exception):
    def __init__(self, reason: str, remedy: str) -> None:
        self.obstacle = Obstacle(reason, remedy)


@dataclass(eq=False)
class _Beat:
    """The accesses of one iteration to one word of all the banks."""

    region: Region
    address: Linear
    ops: list[Op]
    #: The loops of its region that come before it.
    after: int
    #: When it has its turn.
    enable: Op


#: The first word and the last; and the beat that moves the last, in which iteration.
_Run = tuple[int, int, _Beat, dict[Region, int]]


def connect_ordered_arrays(program: Program, allowed: bool) -> bool:
    """Says whether it connected any. Unless it is `allowed` to, it only notes the obstacles."""
    connected = False
    # A result that no longer waits in a RAM may leave an argument with fewer readers.
    for transfer in sorted(program.transfers, key=lambda t: t.port in program.inputs):
        if transfer.port and transfer.loop in program.body.effects:
            try:
                connected |= _Array(program, transfer).connect(allowed)
            except _Blocked as blocked:
                for bank in transfer.banks:
                    program.obstacles.setdefault(bank, blocked.obstacle)
    return connected


class _Array:
    def __init__(self, program: Program, transfer: Transfer) -> None:
        assert transfer.port
        self._program, self._b, self._port = program, Builder(program.body), transfer.port
        self._banks, self._reads = transfer.banks, transfer.port in program.inputs
        self._verb = "read" if self._reads else "written"
        clears = [t.loop for t in program.transfers if t.banks is self._banks and not t.port]
        #: The compiler's own loops over it, which go if it is connected.
        self._sweeps = [transfer.loop, *clears]
        own = {loop.detail for loop in self._sweeps}
        found = accesses_of(program.body, set(self._banks))
        self._accesses = [op for op in found if op.region not in own]
        self._iterations = functools.cache(Iterations)

    def connect(self, allowed: bool) -> bool:
        if not self._accesses:
            if self._reads:
                return False
            raise _Blocked("nothing is written to it", "return a list of constants")
        self._require_one_way()
        beats = self._beats()
        single = not self._reads and len(self._banks) == 1
        if single and (count := final_count(self._program, self._accesses)):
            rewrite = functools.partial(self._compact, beats[0], count)
        else:
            rewrite = functools.partial(self._in_order, beats, *self._choose_enables(beats))
        if not allowed:
            raise _Blocked(*_SLOWER)
        rewrite()
        body = self._program.body
        body.effects = [op for op in body.effects if op not in self._sweeps]
        arrange(self._program)
        return True

    def _require_one_way(self) -> None:
        if self._banks[0].initial is not None:
            raise _Blocked("it is static", "none, since it must last from call to call")
        for op in self._accesses:
            if self._reads and op.kind is Kind.STORE:
                remedy = "leave the argument as it is, and put new values in another array"
                raise _Blocked(f"it is also written, at line {op.place.line}", remedy)
            if not self._reads and op.kind is Kind.LOAD:
                remedy = "work on each value in a variable, and store it once"
                raise _Blocked(f"it is read back, at line {op.place.line}", remedy)

    def _beats(self) -> list[_Beat]:
        """In the order in which they will be, within each region."""
        beats: dict[object, _Beat] = {}
        for op in self._accesses:
            before = itertools.takewhile(functools.partial(operator.is_not, op), op.region.effects)
            form, after = linear(op.args[0]), sum(it.kind is Kind.LOOP for it in before)
            key = op.region, after, frozenset(form.terms.items()), form.constant
            beat = beats.setdefault(key, _Beat(op.region, form, [], after, self._b.const(1)))
            beat.ops.append(op)
        alike = len({(it.region, frozenset(it.address.terms.items())) for it in beats.values()})
        by_address = alike == len({beat.region for beat in beats.values()})
        return sorted(beats.values(), key=lambda beat: beat.address.constant * by_address)

    def _choose_enables(self, beats: list[_Beat]) -> _Run:
        if sum(self._iterations(beat.region).size for beat in beats) > _MOST_INSTANCES:
            reason = f"its loops come to it more than {_MOST_INSTANCES:,} times"
            raise _Blocked(reason, f"have each element {self._verb} once, {_IN_ORDER}")
        failures = []
        for enable in self._always, self._by_counters, self._in_range:
            for beat in beats:
                beat.enable = enable(beat)
            try:
                return self._run_of_words(beats)
            except _Blocked as blocked:
                failures.append(blocked)
        raise failures[1]

    def _in_order(
        self, beats: list[_Beat], first: int, last: int, final: _Beat, iterations: dict[Region, int]
    ) -> None:
        merged = self._merged(beats)
        made = {beat: self._replace(beat) for beat in dict.fromkeys(merged.values())}
        self._place(made)
        spare = self._banks[0].depth - 1 - last
        body = self._program.body
        body.effects = [*self._pad(first), *body.effects, *self._pad(spare)]
        if not self._reads and not spare:
            self._program.last_beats[self._port] = Instance(made[merged[final]], iterations)

    def _merged(self, beats: list[_Beat]) -> dict[_Beat, _Beat]:
        """Neighbours that never have turns in the same iteration share a cycle of the port."""
        merged, latest = {}, dict[tuple[Region, int], _Beat]()
        for beat in beats:
            other, of = latest.get((beat.region, beat.after)), self._iterations(beat.region).of
            both = other and of(self._b.both(other.enable, beat.enable))
            if other and both and np.all(both.valid & (both.numbers == 0)):
                other.enable = any_of(self._b, map(conjunction, (other.enable, beat.enable)))
                other.ops += beat.ops
            else:
                latest[beat.region, beat.after] = beat
            merged[beat] = latest[beat.region, beat.after]
        return merged

    def _conditions(self, op: Op) -> list[Conjunction]:
        guards = self._program.guards[op] if self._reads else [op.args[2]]
        return [conjunction(guard) for guard in dict.fromkeys(guards)]

    def _always(self, beat: _Beat) -> Op:
        return self._b.const(1)

    def _by_counters(self, beat: _Beat) -> Op:
        """The part of the accesses' conditions that does not depend on the data."""
        known = self._iterations(beat.region).of
        whole = (each for op in beat.ops for each in self._conditions(op))
        parts = (tuple(literal for literal in each if known(literal[0])) for each in whole)
        return any_of(self._b.at(beat.ops[0].place), parts)

    def _in_range(self, beat: _Beat) -> Op:
        b = self._b.at(beat.ops[0].place)
        address = b.sum(beat.address)
        return b.both(b.lt(b.const(-1), address), b.lt(address, b.const(self._banks[0].depth)))

    def _run_of_words(self, beats: list[_Beat]) -> _Run:
        """What the beats cover, if each word from the first to the last has one turn, in order."""
        times, words, places = [], [], []
        turns: dict[object, int] = {}
        _number(self._program.body, beats, 0, turns)
        for beat in beats:
            space, line = self._iterations(beat.region), beat.ops[0].place.line
            enable, address = space.of(beat.enable), space.of(self._b.sum(beat.address))
            if (
                not enable
                or not address
                or not np.all(enable.valid & (address.valid | (enable.numbers == 0)))
            ):
                reason = f"the place that is {self._verb} at line {line} depends on the data"
                raise _Blocked(reason, "index it by the loops' counters, or use an hls.Stream")
            chosen = np.flatnonzero(np.broadcast_to(enable.numbers, space.shape))
            time = turns[beat] + sum(turns[loop] * space.counter(loop) for loop in space.loops)
            times.append(np.broadcast_to(time, space.shape).ravel()[chosen])
            words.append(np.broadcast_to(address.numbers, space.shape).ravel()[chosen])
            places += [(int(times[-1][-1]), beat, chosen[-1])] if len(chosen) else []
        found = np.concatenate(words)[np.argsort(np.concatenate(times))]
        if problem := self._disorder(found):
            lines = ", ".join(map(str, sorted({op.place.line for op in self._accesses})))
            raise _Blocked(f"{problem[0]} (line {lines})", problem[1])
        _, beat, index = max(places, key=lambda place: place[0])
        space = self._iterations(beat.region)
        counters = map(int, np.unravel_index(index, space.shape))
        return int(found[0]), int(found[-1]), beat, dict(zip(space.loops, counters, strict=True))

    def _disorder(self, words: np.ndarray) -> tuple[str, str] | None:
        steps, once = np.diff(words), f"have each element {self._verb} once, {_IN_ORDER}"
        if len(np.unique(words)) < len(words):
            keep = "; keep what is needed again in variables or in a line buffer" * self._reads
            return f"some of its words are {self._verb} more than once", once + keep
        if np.any(steps < 0):
            return f"it is not {self._verb} in the order of its port", once
        if not len(words) or np.any(steps > 1) or words[0] < 0 or words[-1] >= self._banks[0].depth:
            return "the loops skip some of its words", f"let them visit every element, {_IN_ORDER}"
        return None

    def _replace(self, beat: _Beat) -> Op:
        """The read or the write that stands for its accesses."""
        b, enable, port = self._b.at(beat.ops[-1].place), beat.enable, self._port
        condition = [] if enable.equals(1) else [enable]
        if self._reads:
            read = Op(Kind.READ, condition, 0, (1 << port.bits) - 1, beat.region, b.place, port)
            lanes = dict(zip(self._banks, arithmetic.lanes(b, read, port), strict=True))
            beat.region.effects = [op for op in beat.region.effects if op not in beat.ops]
            for op in beat.ops:
                op.become(lanes[op.detail])
            return read
        values, sure = dict.fromkeys(self._banks, b.const(0)), set(conjunction(enable))
        for op in beat.ops:
            _, value, written = op.args
            always = sure.issuperset(conjunction(written))
            values[op.detail] = value if always else b.select(written, value, values[op.detail])
        beat.region.effects = [op for op in beat.region.effects if op not in beat.ops]
        packed = b.pack(list(values.values()), port.element.bits)
        return Op(Kind.WRITE, [packed, *condition], 0, 0, beat.region, b.place, port)

    def _place(self, made: dict[_Beat, Op]) -> None:
        """Between the same two loops as before: a read first, and a write last."""
        for beat, op in reversed(made.items()) if self._reads else made.items():
            effects = beat.region.effects
            loops = [-1, *(n for n, it in enumerate(effects) if it.kind is Kind.LOOP), len(effects)]
            effects.insert(loops[beat.after] + 1 if self._reads else loops[beat.after + 1], op)

    def _pad(self, words: int, after: Op | None = None) -> list[Op]:
        """Effects that drop so many words of an argument, or give a result's zeros from `after`."""
        if not words:
            return []
        b, body, port = self._b, self._program.body, self._port
        name = f"{'drain' if self._reads else 'pad'} {port.name}"
        region = Region(name, b.place, body, words, MIN, implicit=True) if words > 1 else body
        if self._reads:
            op = Op(Kind.READ, [], 0, (1 << port.bits) - 1, region, b.place, port)
        else:
            due = [b.invert(b.lt(b.source(Kind.COUNTER, region), after))] if after else []
            op = Op(Kind.WRITE, [b.const(0), *due], 0, 0, region, b.place, port)
        if region is body:
            return [op]
        region.effects.append(op)
        return [Op(Kind.LOOP, [], 0, 0, body, b.place, region)]

    def _compact(self, beat: _Beat, count: Op) -> None:
        beat.enable = beat.ops[0].args[2]
        self._place({beat: self._replace(beat)})
        self._program.body.effects += self._pad(self._banks[0].depth, count)
        self._program.last_beats[self._port] = None


def _number(region: Region, beats: list[_Beat], start: int, turns: dict[object, int]) -> int:
    """Give each beat its first turn, and each region the number of turns in an iteration."""
    now = start
    loops = [op.detail for op in region.effects if op.kind is Kind.LOOP]
    for after, loop in enumerate([*loops, None]):
        for beat in beats:
            if (beat.region, beat.after) == (region, after):
                turns[beat], now = now, now + 1
        if loop:
            now += _number(loop, beats, now, turns) * loop.trips
    turns[region] = now - start
    return now - start
