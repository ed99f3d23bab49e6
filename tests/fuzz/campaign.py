"""Differential fuzzing through the driver: `python -m tests.fuzz.campaign --help`."""

import argparse
import collections
import dataclasses
import functools
import random
import sys
import time

from tests.fuzz import chains, rounds
from tests.hls import units
from tilemac.driver import Driver
from tilemac.errors import DeviceFault, TilemacError
from tilemac.transport import connect
from tilemac.transport.units import describe
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.faults import Cause, Fault

#: "odd" has unequal sides that are no powers of two, and a beat wider than a row of accumulators.
CONFIGS = {
    "tiny": PRESETS["tiny"],
    "default": PRESETS["default"],
    "odd": Config(
        rows=5,
        cols=3,
        bus_bits=128,
        activation_kib=3,
        weight_kib=1,
        parameter_kib=1,
        accumulator_rows=22,
        contexts=1,
    ),
    "formats": Config(
        rows=8,
        cols=3,
        bus_bits=64,
        activation_kib=4,
        weight_kib=1,
        parameter_kib=1,
        accumulator_rows=256,
        contexts=1,
        lanes=0,
        bf16=True,
        int4=True,
        sparse=True,
    ),
    "floats": Config(
        rows=2,
        cols=4,
        bus_bits=32,
        activation_kib=1,
        weight_kib=1,
        parameter_kib=1,
        accumulator_rows=32,
        contexts=1,
        lanes=2,
        float_lanes=True,
    ),
    "one-float": Config(
        rows=2,
        cols=3,
        bus_bits=64,
        activation_kib=1,
        weight_kib=1,
        parameter_kib=2,
        accumulator_rows=32,
        contexts=1,
        float_lanes=True,
    ),
    "transformer": PRESETS["transformer"],
}
#: Element-wise ones at the full rate and at a third of it, and two that take rows.
_UNITS = units.halve, units.ratio, units.differences, units.every_other
#: The Configs that get those units, which take seconds to compile.
WITH_UNITS = {
    "hls_units": dataclasses.replace(PRESETS["tiny"], contexts=1),
    "everything": dataclasses.replace(CONFIGS["formats"], cols=4, lanes=2, float_lanes=True),
}
ROUND_BUFFERS = 50


@functools.cache
def config_named(name):
    if name in WITH_UNITS:
        return dataclasses.replace(WITH_UNITS[name], units=tuple(map(describe, _UNITS)))
    return CONFIGS[name]


def play(seed, config, *, uri="sim", buffers=ROUND_BUFFERS):
    """Run one round on a new device whose timing comes from the seed. Returns how buffers ended."""
    rng = random.Random(seed)
    latency, stall = rng.choice((1, 2, 5, 12, 40, 100)), rng.choice((0, 0, 0.1, 0.3, 0.6))
    options = f"memory={rounds.MEMORY_BYTES}&latency={latency}&stall={stall}&seed={seed}"
    game = rounds.Round(seed, config)
    with Driver(connect(f"{uri}{'&' if '?' in uri else '?'}{options}", config)) as driver:
        play_on(driver, game, buffers)
    return game.endings


def play_on(driver, game, buffers):
    """Run a round on a driver whose memory is of the round's size, and has no buffers yet."""
    context, transport, split = driver.context, driver.transport, rounds.COMMAND_AREA.stop
    # The allocator gives out the lowest memory first, so a placeholder keeps that for commands.
    placeholder = context.allocate(context.largest_free - len(game.contents))
    data = context.allocate(len(game.contents))
    placeholder.free()
    data.write(game.contents)
    for index, window in enumerate(rounds.WINDOWS):
        context.set_window(index, window).wait()

    slots = [(data, base - data.address) for base in game.bases]
    command_area, memory = bytearray(split), memoryview(bytearray(rounds.MEMORY_BYTES))
    after = driver.counters()
    for records in game.buffers(buffers):
        fence, fault = context.submit(context.load(records), slots), None
        transport.read_memory(0, memoryview(command_area))
        try:
            fence.wait()
        except TilemacError as error:
            if not isinstance(error, DeviceFault) or error.cause == Cause.NONE:
                game.fail(f"{type(error).__name__}: {error}")
            fault = Fault(error.cause, error.command, error.address)
        data.read(memory[split:])
        transport.read_memory(0, memory[:split])
        before, after = after, driver.counters()
        game.judge(
            command_area=command_area,
            commands=fence.entry.first,
            bindings=fence.entry.second,
            fault=fault,
            memory=memory,
            counters={name: after[name] - before[name] for name in after},
        )


def main():
    parser = argparse.ArgumentParser(description="Compare the RTL with the model.")
    parser.add_argument("--buffers", type=int, default=100_000, help="random command buffers")
    parser.add_argument("--seed", type=int, default=0, help="of the first round; each adds 1")
    parser.add_argument("--config", choices=CONFIGS | WITH_UNITS, help="or else the seed picks one")
    parser.add_argument("--device", default="sim", help="such as 'sim:cxxrtl?vcd=run.vcd'")
    arguments = parser.parse_args()

    # The small Configs simulate fastest, and reach the ends of their memories most often.
    turns = ("tiny", "odd", "tiny", "odd", "default", "formats", "formats")
    turns += ("floats", "floats", "one-float", "transformer", "hls_units", "everything")
    endings, failures, start = collections.Counter(), 0, time.monotonic()
    chained = collections.Counter()
    for seed, done in enumerate(range(0, arguments.buffers, ROUND_BUFFERS), arguments.seed):
        name = arguments.config or turns[seed % len(turns)]
        count = min(ROUND_BUFFERS, arguments.buffers - done)
        try:
            endings += play(seed, config_named(name), uri=arguments.device, buffers=count)
            chained += chains.play(seed, config_named(name), uri=arguments.device)
        except rounds.Disagreement as error:
            failures += 1
            print(f"{error}\n{replay_command(seed, name)}\n", flush=True)
        if (done + count) % 5000 == 0:
            print(f"{done + count:,} buffers, {time.monotonic() - start:.0f} s", flush=True)
    for ending, count in endings.most_common():
        print(f"{count:9,} {ending}")
    print("In chains of jobs: " + ", ".join(f"{n:,} {kind}" for kind, n in chained.most_common()))
    print(f"{endings.total():9,} buffers in rounds that agreed; {failures} rounds disagreed")
    return 1 if failures else 0


def replay_command(seed, name):
    options = f"--config {name} --seed {seed} --buffers {ROUND_BUFFERS}"
    return f"To replay: python -m tests.fuzz.campaign {options}"


if __name__ == "__main__":
    sys.exit(main())
