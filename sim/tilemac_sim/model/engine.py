"""A bit-exact model of the engine, written from the command set and not from the gateware.

It runs commands one at a time, in program order. The real units run ahead of each other, so the
model also answers for every other timing: it lists each fault that could be the one reported, and
each pair of commands whose result would depend on who came first.
"""

import functools
import hashlib
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilemac_spec.commands import (
    COMMAND_BYTES,
    SLOTS,
    Command,
    Fill,
    Load,
    Matmul,
    Scratchpad,
    Store,
    Unit,
)
from tilemac_spec.config import Config
from tilemac_spec.encoding import OPCODES, IllegalCommand, check_options, decode
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.floats import WORD_BYTES, FloatVector, Result
from tilemac_spec.memory import Window
from tilemac_spec.vector import Configure, Custom, Vector

from . import accesses, floats
from .accesses import Access, Space
from .datapath import Action, Datapath
from .grid import ADDRESS_SPACE, Grid
from .memory import Memory
from .port import Port, beats
from .races import Ordering, Race
from .vector import VectorUnit

#: The counters whose values do not depend on timing.
COUNTERS = ("bytes_read", "bytes_written", "matrix_busy", "store_busy")

# Compiled command buffers run again and again.
_decode = functools.lru_cache(maxsize=1 << 16)(decode)
#: The command buffers that an engine remembers as sound, and the commands that it keeps prepared.
_SOUND_BUFFERS, _PREPARED_COMMANDS = 256, 1 << 15


def _knows(config: Config, opcode: int) -> bool:
    kind = OPCODES.get(opcode)
    if kind is Custom:
        return opcode - Custom.OPCODE < len(config.units)
    if kind is FloatVector:
        return config.float_lanes
    return kind is not None and (config.lanes > 0 or kind not in (Configure, Vector))


def _fits(config: Config, vector: Vector) -> bool:
    """Whether a Custom's rows are as long as its unit needs."""
    if not isinstance(vector, Custom):
        return True
    unit = config.units[vector.unit]
    return unit.elementwise or vector.columns == unit.inputs


def _replaces(command: FloatVector, results: Access, source: Access) -> bool:
    """Whether each result is written over the very word that it was made from."""
    words = command.result.nbytes == WORD_BYTES and results.grid.nests
    return words and results.grid.is_same_as(source.grid)


@dataclass
class Outcome:
    """What became of a submission."""

    #: Every fault that the gateware could report, in program order. Commands take effect up to
    #: the first; the gateware may get less far, or further, inside the windows.
    faults: list[Fault] = field(default_factory=list)
    #: With any of these, the gateware's results depend on timing.
    races: list[Race] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTERS, 0))


class Step(NamedTuple):
    """A command just run, and the outcome so far."""

    position: int
    command: Command
    outcome: Outcome


class _Prepared(NamedTuple):
    """A command that has run well. What its fields and its base decide needs no second check."""

    command: Command
    action: Action
    #: In memory, and on chip.
    memory: Access | None
    on_chip: list[Access]
    #: The base of the buffer in memory that it was prepared for.
    base: int
    counts: list[tuple[str, int]]


@dataclass
class _Remembered:
    """What an engine need not work out again."""

    #: The digests of command buffers that have run with no fault and no race. Bindings and windows
    #: change only what happens in memory, so for such a buffer only that is checked again.
    sound: dict[bytes, None] = field(default_factory=dict)
    #: By record. A model's layers repeat a few thousand of them.
    prepared: dict[bytes, _Prepared] = field(default_factory=dict)


class Engine:
    """The engine of one device. Its on-chip memories persist from one submission to the next."""

    def __init__(self, config: Config, memory: Memory) -> None:
        self.config, self.memory = config, memory
        self._datapath = Datapath(config, memory)
        #: int8 arrays, by Scratchpad.
        self.scratchpads = self._datapath.scratchpads
        #: An int32 array of `accumulator_rows` by `cols`.
        self.accumulators = self._datapath.accumulators
        self.vector_unit = VectorUnit(self._datapath)
        self._remembered = _Remembered()
        #: A debugger's chance to take the steps of each `run`. It gets the first three arguments.
        self.follower: Callable[[Submission, int, int, int], None] | None = None

    def run(self, commands: int, count: int, bindings: int, windows: Sequence[Window]) -> Outcome:
        """Run the `count` commands at the address `commands`, with the bindings at `bindings`."""
        for _ in (submission := self.begin(commands, count, bindings, windows)):
            pass
        return submission.outcome

    def begin(
        self, commands: int, count: int, bindings: int, windows: Sequence[Window]
    ) -> "Submission":
        """Like `start`, after any debugger has taken the steps that it wants."""
        submission = self.start(commands, count, bindings, windows)
        if self.follower:
            self.follower(submission, commands, count, bindings)
        return submission

    def start(
        self, commands: int, count: int, bindings: int, windows: Sequence[Window]
    ) -> "Submission":
        """Like `run`, but each command runs only when the submission is asked for its next Step."""
        return Submission(
            self._datapath, self.vector_unit, self._remembered, commands, count, bindings, windows
        )


class Submission(Iterator[Step]):
    """A submission under way. Its `outcome` is complete once it has no more steps."""

    def __init__(
        self,
        datapath: Datapath,
        vector_unit: VectorUnit,
        remembered: _Remembered,
        commands: int,
        count: int,
        bindings: int,
        windows: Sequence[Window],
    ) -> None:
        self.outcome = Outcome()
        #: Each command's index and unit, with what it touched in memory and on chip.
        self.touched: list[tuple[int, Unit, Access | None, list[Access]]] = []
        self._datapath, self._config, self._memory = datapath, datapath.config, datapath.memory
        self._vector_unit, self._is_sound, self._can_fetch_all = vector_unit, False, False
        self._sound, self._prepared = remembered.sound, remembered.prepared
        self._settings: Configure | None = None
        self._reads = Port(windows, self._memory.size, writes=False)
        self._writes = Port(windows, self._memory.size, writes=True)
        self._ordering = Ordering()
        self._commands, self._count = commands - commands % COMMAND_BYTES, count
        self._buffer = self._records(0)
        self._bases: tuple[int, ...] = ()
        self._index = 0
        self._steps = self._run(bindings - bindings % COMMAND_BYTES)

    def __next__(self) -> Step:
        return next(self._steps)

    def _run(self, bindings: int) -> Iterator[Step]:
        if record := self._fetch(bindings):
            self._bases = struct.unpack(f"<{SLOTS}I", record)
            digest = self._digest()
            self._is_sound, self._can_fetch_all = digest in self._sound, digest is not None
            while self._index < self._count and (command := self._step()):
                yield Step(self._index, command, self.outcome)
                self._index += 1
            if digest and not (self.outcome.faults or self.outcome.races):
                self._sound[digest] = None
                if len(self._sound) > _SOUND_BUFFERS:
                    del self._sound[next(iter(self._sound))]
        # The fetcher reads ahead, so it can fault beyond the command at which decoding stopped.
        if self._index < self._count:
            for cause, address in self._reads.faults(self._records(self._index)):
                fault = Fault(cause, self._index_at(address), address)
                if fault not in self.outcome.faults:
                    self.outcome.faults.append(fault)

    def _digest(self) -> bytes | None:
        """Of all the commands, if they can be fetched."""
        records = self._buffer
        if records.wraps or any(self._reads.faults(records)):
            return None
        return hashlib.sha256(self._memory.array[records.low : records.high].data).digest()

    def _records(self, first: int) -> Grid:
        """The memory that holds the commands from `first` on."""
        start = self._commands + first * COMMAND_BYTES
        return Grid.in_memory(start, (self._count - first) * COMMAND_BYTES)

    def _index_at(self, address: int) -> int:
        return (address - self._commands) % ADDRESS_SPACE // COMMAND_BYTES

    def _fetch(self, address: int) -> bytes | None:
        if not self._can_fetch_all and self._report(
            self._reads.faults(Grid(address, COMMAND_BYTES))
        ):
            return None
        self.outcome.counters["bytes_read"] += COMMAND_BYTES
        return self._memory.read(address, COMMAND_BYTES)

    def _step(self) -> Command | None:
        """Run the next command, unless decoding stops at it."""
        address = (self._commands + self._index * COMMAND_BYTES) % ADDRESS_SPACE
        if not (record := self._fetch(address)):
            return None
        # A race may have changed the commands themselves.
        clean = not (self.outcome.faults or self.outcome.races)
        self._is_sound &= clean
        prepared = self._prepared.get(record) if clean else None
        if not (command := prepared.command if prepared else self._decode(record, address)):
            return None
        if command.wait and self._ordering.deadlocks(command):
            self._report([(Cause.DEADLOCK, address)])
            return None
        self._ordering.advance(self._index, command)
        if not (prepared and self._repeat(prepared)):
            self._execute(record, command)
        return command

    def _decode(self, record: bytes, address: int) -> Command | None:
        if not _knows(self._config, record[0]):
            self._report([(Cause.UNKNOWN_OPCODE, address)])
            return None
        try:
            command = _decode(record)
            check_options(command, self._config)
        except IllegalCommand as error:
            self._report([(error.cause, address)])
            return None
        if isinstance(command, Vector) and not (self._settings and _fits(self._config, command)):
            self._report([(Cause.BAD_FIELD, address)])
            return None
        return command

    def _repeat(self, prepared: _Prepared) -> bool:
        """Run a command as it ran before, unless its buffer has moved or is now out of reach."""
        command, action, memory, on_chip, base, counts = prepared
        if memory:
            port = self._writes if memory.writes else self._reads
            if base != self._bases[memory.slot] or any(port.faults(memory.grid)):
                return False
            if memory.writes:
                self._check_unfetched(memory.grid)
        action()
        for name, amount in counts:
            self.outcome.counters[name] += amount
        self._touch(command, memory, on_chip)
        return True

    def _execute(self, record: bytes, command: Command) -> None:
        earlier_faults, before = len(self.outcome.faults), dict(self.outcome.counters)
        action, touched = None, accesses.of(command, self._config, self._bases)
        match command:
            case Load():
                action = self._load(command, touched[0].grid, touched[1].grid)
            case Fill():
                self._fill(command)
            case Matmul():
                action = self._matmul(command)
            case Store():
                action = self._store(command, touched[0].grid, touched[-1].grid)
            case Configure():
                self._configure(command)
            case Vector():
                self._vector(command)
            case FloatVector():
                action = self._float_vector(command)
        # A command that faults may name more rows than could be listed, and is an error anyway.
        if len(self.outcome.faults) > earlier_faults:
            return
        memory = next((it for it in touched if it.space is Space.MEMORY), None)
        on_chip = [it for it in touched if it is not memory]
        self._touch(command, memory, on_chip)
        if action and not self.outcome.races:
            if len(self._prepared) == _PREPARED_COMMANDS:
                self._prepared.clear()
            now = self.outcome.counters
            counts = [(name, now[name] - it) for name, it in before.items() if now[name] != it]
            base = self._bases[memory.slot] if memory else 0
            self._prepared[record] = _Prepared(command, action, memory, on_chip, base, counts)

    def _touch(self, command: Command, memory: Access | None, on_chip: list[Access]) -> None:
        self.touched.append((self._index, command.UNIT, memory, on_chip))
        if not self._is_sound:
            for access in on_chip:
                self.outcome.races += self._ordering.touch(self._index, command.UNIT, access)
        if memory:
            self.outcome.races += self._ordering.touch(self._index, command.UNIT, memory)

    def _load(self, load: Load, source: Grid, target: Grid) -> Action | None:
        self._report(self._reads.faults(source))
        # A transposed row is still one row, from its first element to its last.
        extent = Grid(0, target.width, *target.loops[2:]).high
        self._check_scratchpad(load.target, Grid(target.start, extent, *target.loops[:2]))
        if self.outcome.faults:
            return None
        (action := self._datapath.load(load, source, target))()
        self._add(bytes_read=source.rows * source.width)
        return action

    def _fill(self, fill: Fill) -> None:
        target = accesses.scratchpad_target(fill)
        self._check_scratchpad(fill.target, target)
        if not self.outcome.faults:
            self._datapath.fill(fill, target)

    def _matmul(self, matmul: Matmul) -> Action | None:
        vectors = accesses.activation_vectors(matmul, self._config)
        self._check_scratchpad(Scratchpad.ACTIVATION, vectors)
        self._check_scratchpad(Scratchpad.WEIGHT, *accesses.weight_rows(matmul, self._config))
        self._check_accumulators(accesses.matmul_target(matmul))
        if self.outcome.faults:
            return None
        (action := self._datapath.matmul(matmul))()
        self._add(matrix_busy=vectors.rows)
        return action

    def _store(self, store: Store, source: Grid, target: Grid) -> Action | None:
        self._check_accumulators(source)
        if store.add_bias:
            self._check_scratchpad(Scratchpad.PARAMETER, accesses.store_bias(store))
        if not self._report(self._writes.faults(target)):
            self._check_unfetched(target)
        if self.outcome.faults:
            return None
        (action := functools.partial(self._datapath.store, store, source, target))()
        self._add(bytes_written=target.rows * target.width)
        self._add(store_busy=beats(target, self._config.bus_bytes))
        return action

    def _configure(self, configure: Configure) -> None:
        self._settings = configure
        for source in accesses.configure_sources(configure).values():
            self._check_scratchpad(Scratchpad.PARAMETER, source)
        if not self.outcome.faults:
            self._vector_unit.configure(configure)

    def _vector(self, vector: Vector) -> None:
        sources = accesses.vector_sources(vector, self._config)
        target = accesses.vector_target(vector, self._config, self._bases)
        if self._in_range(*sources, target):
            self._check_apart(target, sources)
            assert self._settings
            self._vector_unit.run(vector, self._settings, target.grid)
            self._count_writes(target)

    def _float_vector(self, command: FloatVector) -> Action | None:
        sources = accesses.float_sources(command, self._config)
        targets = accesses.float_targets(command, self._bases)
        if not (self._in_range(*sources, *targets) and targets):
            return None
        if command.result is not Result.NONE:
            others = [source for source in sources if not _replaces(command, targets[0], source)]
            self._check_apart(targets[0], others)
        if command.reduction:
            self._check_apart(targets[-1], sources + targets[:-1])
        (action := floats.prepare(self._datapath, command, targets[0].grid))()
        self._count_writes(targets[0])
        return action

    def _in_range(self, *touched: Access) -> bool:
        """Report the faults of a vector command's accesses, and say whether it may run."""
        for space, grid, *_ in touched:
            if space is Space.ACCUMULATORS:
                self._check_accumulators(grid)
            elif space is not Space.MEMORY:
                self._check_scratchpad(Scratchpad[space.name], grid)
            elif not self._report(self._writes.faults(grid)):
                self._check_unfetched(grid)
        return not self.outcome.faults

    def _check_apart(self, target: Access, others: Iterable[Access]) -> None:
        space, grid = target.space, target.grid
        for other in others:
            if other.space is space and (address := grid.first_shared(other.grid)) is not None:
                verb = "write bytes twice" if other.writes else "write bytes that it reads"
                remedy = f"a command may not {verb}"
                self.outcome.races.append(Race(self._index, self._index, space, address, remedy))

    def _count_writes(self, target: Access) -> None:
        if target.space is Space.MEMORY:
            self._add(bytes_written=target.grid.rows * target.grid.width)
            self._add(store_busy=beats(target.grid, self._config.bus_bytes))

    def _check_unfetched(self, target: Grid) -> None:
        """No token holds the fetcher back, so a store over a later command always races."""
        if target.first_shared(self._buffer) is None:
            return
        unfetched = self._records(self._index + 1)
        if unfetched.width and (address := target.first_shared(unfetched)) is not None:
            remedy = "a store may not overwrite a later command of its own submission"
            race = Race(self._index, self._index_at(address), Space.MEMORY, address, remedy)
            self.outcome.races.append(race)

    def _check_scratchpad(self, scratchpad: Scratchpad, *grids: Grid) -> None:
        """Several grids share their three outer loops, and take turns inside them."""
        size = scratchpad.size(self._config)
        if misses := [miss for grid in grids if (miss := grid.first_beyond(size))]:
            _, address = min(misses, key=lambda miss: miss[0][:3])
            self._report([(Cause.OUTSIDE_SCRATCHPAD, address)])

    def _check_accumulators(self, rows: Grid) -> None:
        if miss := rows.first_beyond(self._config.accumulator_rows):
            self._report([(Cause.OUTSIDE_ACCUMULATORS, miss[1])])

    def _report(self, found: Iterable[tuple[Cause, int]]) -> bool:
        faults = [Fault(cause, self._index, address) for cause, address in found]
        self.outcome.faults += faults
        return bool(faults)

    def _add(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self.outcome.counters[name] += amount
