"""The model's engine: its arithmetic, its faults and its races."""

import itertools
import random

import numpy as np
import pytest

from tests.fuzz.generator import BUFFER_BYTES, Generator
from tests.fuzz.vectors import with_corners
from tests.sim.model.literal import Literal
from tilemac.transport.units import provide
from tilemac_sim.model.accesses import Space
from tilemac_sim.model.engine import Engine
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import NOBODY, SLOTS, Fill, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.custom import UnitSpec
from tilemac_spec.encoding import encode, encode_bindings
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.memory import Window

TINY = PRESETS["tiny"]
TYPES = {"input_bits": 4, "input_signed": False, "output_bits": 5, "output_signed": True}
TRIPLE = UnitSpec(name="triple", inputs=1, outputs=1, hash=1, **TYPES)
ENDS = UnitSpec(name="ends", inputs=3, outputs=2, hash=2, **TYPES)
provide(TRIPLE, lambda rows: 3 * rows)
provide(ENDS, lambda rows: rows[:, [2, 0]])
UNEVEN = Config(
    rows=3,
    cols=5,
    activation_kib=1,
    weight_kib=1,
    parameter_kib=1,
    accumulator_rows=30,
    units=(TRIPLE, ENDS),
)
BINDINGS, COMMANDS, DATA, MEMORY_BYTES = 0, 0x40, 0x4000, 0x10000
BASES = [DATA + slot % 3 * (BUFFER_BYTES + 1) for slot in range(SLOTS)]
CONTENTS = with_corners(random.Random(1), random.Random(0).randbytes(MEMORY_BYTES - DATA))
EVERYTHING = [Window(0, 2**20 - 1, True, True)]


def new_engine(config=TINY, size=MEMORY_BYTES):
    engine = Engine(config, Memory(size))
    engine.memory.write(BINDINGS, encode_bindings(BASES))
    engine.memory.write(DATA, CONTENTS)
    return engine


def run(engine, commands, windows=EVERYTHING):
    records = commands if isinstance(commands, bytes) else encode(commands)
    engine.memory.write(COMMANDS, records)
    return engine.run(COMMANDS, len(records) // 64, BINDINGS, windows)


def load(**fields):
    return Load(**{"target": Scratchpad.ACTIVATION, "local": 0, "length": 4, "slot": 0} | fields)


def matmul(**fields):
    origin = {"activation": 0, "weight": 0, "accumulator": 0}
    return Matmul(**origin | {"weight_row_stride": 4, "points": 1, "depth": 4} | fields)


def store(**fields):
    return Store(**{"slot": 0, "accumulator": 0, "columns": 4} | fields)


@pytest.mark.parametrize("config", [TINY, UNEVEN], ids=["tiny", "uneven"])
def test_random_commands_match_the_pseudocode(config):
    for seed in range(30):
        generator = Generator(random.Random(seed), config, BASES, vector=True)
        engine = new_engine(config)
        literal = Literal(config, engine.memory, BASES)
        for commands in (generator.setup(), generator.with_tokens(generator.commands(12))):
            outcome = run(engine, commands)
            assert (outcome.faults, outcome.races) == ([], []), seed
            for command in commands:
                literal.run(command)
        assert np.array_equal(engine.accumulators, literal.spaces[Space.ACCUMULATORS]), seed
        for kind in Scratchpad:
            assert np.array_equal(engine.scratchpads[kind], literal.spaces[Space.of(kind)]), seed
        assert engine.memory.array[DATA:].tobytes() == literal.spaces[Space.MEMORY][DATA:].tobytes()


def finished_before(commands):
    """For each command, all that must finish before it starts."""
    before, unmatched = [], {pair: [] for pair in itertools.product(Unit, Unit)}
    for index, command in enumerate(commands):
        direct = [i for i in range(index) if commands[i].UNIT is command.UNIT]
        direct += [unmatched[sender, command.UNIT].pop(0) for sender in command.wait]
        before.append(set(direct).union(*(before[i] for i in direct)))
        for receiver in command.signal:
            unmatched[command.UNIT, receiver].append(index)
    return before


def test_races_match_a_comparison_of_every_pair_of_commands():
    verdicts = set()
    for seed in range(60):
        rng, engine = random.Random(seed), new_engine(UNEVEN)
        generator = Generator(rng, UNEVEN, BASES, vector=True)
        commands = generator.with_tokens(generator.commands(8))
        rng.choice(commands).wait = NOBODY
        literal, before = Literal(UNEVEN, engine.memory, BASES), finished_before(commands)
        reads, writes = zip(*map(literal.run, commands), strict=True)
        shared = {
            (earlier, later): writes[earlier] & (reads[later] | writes[later])
            | reads[earlier] & writes[later]
            for earlier, later in itertools.combinations(range(len(commands)), 2)
            if earlier not in before[later]
        }
        races = run(engine, commands).races
        assert {race.later for race in races} == {pair[1] for pair in shared if shared[pair]}, seed
        assert all((r.space, r.address) in shared[r.earlier, r.later] for r in races), seed
        verdicts.add(bool(races))
    assert verdicts == {True, False}


def test_a_race_says_which_token_is_missing():
    (race,) = run(new_engine(), [load(local=2), matmul()]).races
    assert str(race) == (
        "commands 0 and 1 race for activation scratchpad byte 0x2: "
        "the MATRIX unit must wait for a token from the LOAD unit"
    )


def test_order_passes_through_a_third_unit():
    commands = [
        load(target=Scratchpad.PARAMETER, signal=Unit.MATRIX),
        matmul(wait=Unit.LOAD, signal=Unit.STORE),
        store(wait=Unit.MATRIX, add_bias=True),
    ]
    assert run(new_engine(), commands).races == []


def test_activations_past_the_depth_are_in_no_race():
    assert run(new_engine(), [load(local=3), matmul(depth=3)]).races == []


def test_a_store_races_with_the_fetch_of_later_commands_only():
    def over(index):
        return store(offset=(COMMANDS + 64 * index + 48 - DATA) % 2**32)

    (race,) = run(new_engine(), [over(1), load(slot=1)]).races
    assert race[:4] == (0, 1, Space.MEMORY, COMMANDS + 64 + 48)
    assert run(new_engine(), [load(slot=1), over(1)]).races == []


def test_sums_wrap_at_32_bits():
    engine = new_engine()
    full = [Fill(target=target, local=0, length=4096, value=-128) for target in Scratchpad][:2]
    full[1].signal = Unit.MATRIX
    zeros = {"activation_zero": 127, "weight_zero": 127}
    run(engine, [*full, matmul(wait=Unit.LOAD, depth=4096, taps_x=9, **zeros)])
    assert engine.accumulators[0].tolist() == [255 * 255 * 4096 * 9 - 2**32] * 4


def test_rows_wrap_round_the_address_space():
    engine = new_engine(size=2**32)
    engine.memory.write(2**32 - 2, b"\x01\x02")
    assert not run(engine, [load(offset=2**32 - DATA - 2)]).faults
    assert engine.scratchpads[Scratchpad.ACTIVATION][:4].tolist() == [1, 2, 0, DATA >> 8]


HUGE = {"rows": 65535, "planes": 65535}
#: Pages 0 to 3 are readable, and 4 to 5 writable too.
NARROW = [Window(0, 3, True, False), Window(4, 5, True, True)]
FAULTS = {
    "opcode": (bytes(64), Cause.UNKNOWN_OPCODE, COMMANDS),
    "reserved bit": (encode([load()])[:-1] + b"\x80", Cause.BAD_FIELD, COMMANDS),
    "deadlock": ([load(wait=Unit.STORE), store(signal=Unit.LOAD)], Cause.DEADLOCK, COMMANDS),
    "read past the end": ([load(offset=0x1FFD)], Cause.READ_OUTSIDE_WINDOW, 0x6000),
    "read far away": ([load(rows=2, row_stride=0x5001)], Cause.READ_OUTSIDE_WINDOW, 0x9001),
    "write past the end": ([store(offset=0x1FF1)], Cause.WRITE_OUTSIDE_WINDOW, 0x6000),
    "write to read-only": ([store(offset=2**32 - 1)], Cause.WRITE_OUTSIDE_WINDOW, 0x3FFF),
    "row": ([load(rows=3, local_row_stride=2047)], Cause.OUTSIDE_SCRATCHPAD, 4094),
    "huge": ([load(**HUGE, local_plane_stride=1)], Cause.OUTSIDE_SCRATCHPAD, 4093),
    "whole vector": ([matmul(activation=4093, depth=1)], Cause.OUTSIDE_SCRATCHPAD, 4093),
    "weight row": ([matmul(weight=4085)], Cause.OUTSIDE_SCRATCHPAD, 4093),
    "short step first": (
        [matmul(depth=5, weight_step_stride=5000, tiles=2, weight_tile_stride=6000)],
        Cause.OUTSIDE_SCRATCHPAD,
        5000,
    ),
    "bias": ([store(add_bias=True, bias=4081)], Cause.OUTSIDE_SCRATCHPAD, 4081),
    "matmul rows": ([matmul(points=65, lines=2)], Cause.OUTSIDE_ACCUMULATORS, 128),
    "store rows": (
        [store(columns=5, accumulator_tile_stride=200)],
        Cause.OUTSIDE_ACCUMULATORS,
        200,
    ),
}


@pytest.mark.parametrize(("commands", "cause", "address"), FAULTS.values(), ids=FAULTS)
def test_fault(commands, cause, address):
    engine = new_engine()
    data = engine.memory.read(0x1000, MEMORY_BYTES - 0x1000)
    assert run(engine, commands, NARROW).faults == [Fault(cause, 0, address)]
    assert engine.memory.read(0x1000, len(data)) == data


def test_accesses_that_just_fit_are_no_fault():
    commands = [
        load(offset=0x1FFC, local=4092, signal=Unit.MATRIX),
        matmul(activation=4092, weight=4084, depth=3, accumulator=127, wait=Unit.LOAD),
        store(offset=0x1FF0, add_bias=True, bias=4080),
    ]
    assert run(new_engine(), commands, NARROW).faults == []


def test_every_fault_that_could_come_first_is_listed():
    windows = [Window(0, 16, True, True)]
    commands = [load(offset=0xBFFF, length=0x1002), store(offset=0xC000), matmul(weight=5000)]
    assert run(new_engine(), encode(commands) + bytes(64) + encode(commands), windows).faults == [
        Fault(Cause.READ_ERROR, 0, 0x10000),
        Fault(Cause.READ_OUTSIDE_WINDOW, 0, 0x11000),
        Fault(Cause.OUTSIDE_SCRATCHPAD, 0, 0),
        Fault(Cause.WRITE_ERROR, 1, 0x10000),
        Fault(Cause.OUTSIDE_SCRATCHPAD, 2, 5000),
        Fault(Cause.UNKNOWN_OPCODE, 3, COMMANDS + 3 * 64),
    ]


def test_the_fetcher_faults_ahead_of_the_decoder():
    faults = new_engine().run(0x0FC0, 3, BINDINGS, [Window(0, 0, True, False)]).faults
    assert faults == [
        Fault(Cause.UNKNOWN_OPCODE, 0, 0x0FC0),
        Fault(Cause.READ_OUTSIDE_WINDOW, 1, 0x1000),
    ]


def test_unreadable_bindings_are_a_fault_of_command_zero():
    faults = new_engine().run(COMMANDS, 1, 0x7000, NARROW).faults
    assert faults == [Fault(Cause.READ_OUTSIDE_WINDOW, 0, 0x7000)]


def test_counters():
    commands = [load(length=7, rows=3, slot=1), matmul(points=5, depth=9, activation=99)]
    commands.append(store(accumulator=9, offset=1, rows=2, row_stride=19))
    assert run(new_engine(), commands).counters == {
        "bytes_read": 4 * 64 + 21,
        "bytes_written": 32,
        "matrix_busy": 15,
        "store_busy": 5 + 4,
    }


def test_a_step_runs_one_command():
    engine = new_engine()
    fills = [Fill(target=Scratchpad.WEIGHT, local=0, length=1, value=value) for value in (5, 6)]
    engine.memory.write(COMMANDS, encode(fills))
    seen = [
        (step.position, step.command, engine.scratchpads[Scratchpad.WEIGHT][0])
        for step in engine.start(COMMANDS, 2, BINDINGS, EVERYTHING)
    ]
    assert seen == [(0, fills[0], 5), (1, fills[1], 6)]


def test_a_command_that_has_run_is_checked_again_for_all_that_may_differ():
    engine, last = new_engine(), load(offset=0x1FFE)
    scratchpad = engine.scratchpads[Scratchpad.ACTIVATION]
    assert run(engine, [last]) == run(engine, [last])
    assert run(engine, [last], NARROW).faults == [Fault(Cause.READ_OUTSIDE_WINDOW, 0, 0x6000)]
    engine.memory.write(BINDINGS, encode_bindings([DATA + 8]))
    for data in b"abcd", b"efgh":
        engine.memory.write(DATA + 8 + 0x1FFE, data)
        assert not run(engine, [last]).faults
        assert scratchpad[:4].tobytes() == data
    assert not run(engine, [matmul()]).races
    assert [race.space for race in run(engine, [last, matmul()]).races] == [Space.ACTIVATION]
    engine.accumulators[:] = 7
    assert run(engine, [matmul(weight=5000), matmul()]).faults
    assert (engine.accumulators == 7).all()
