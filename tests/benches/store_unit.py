"""The store unit, between accumulators that are sometimes busy and a memory that answers late."""

import collections

import cocotb
import numpy as np

from tests.benches import block
from tests.benches.designs import CONFIG
from tilemac_hw.engine import accumulators
from tilemac_hw.engine.ports import write_beat_layout
from tilemac_hw.engine.records import burst_layout, widest_command
from tilemac_spec.commands import Scratchpad, Store, Unit

BUS = CONFIG.bus_bytes


class StoreBench(block.BlockBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.orders = self.source("order")
        self.scratchpads = {target: a.copy() for target, a in self.model.scratchpads.items()}
        self.serve_scratchpad("parameters", self.scratchpads[Scratchpad.PARAMETER])
        self.memory = self.model.memory.array.copy()
        self.beat_cycles, self.answers_from = [], 0
        self._rows = collections.deque([0] * (accumulators.READ_LATENCY - 1))
        #: For each burst written and not yet answered, its command and whether it failed.
        self._unanswered = collections.deque()
        dut.read_ready.value = dut.read_values.value = dut.answered.value = dut.error.value = 0
        dut.write_ready.value = 0
        bursts = self.sink("burst", burst_layout(CONFIG))
        cocotb.start_soon(self._write(bursts, self.sink("beat", write_beat_layout(CONFIG))))
        self.on_each_cycle(self._serve_accumulators)
        self.on_each_cycle(self._answer)
        self.watch_finishes()

    def _serve_accumulators(self):
        dut, values = self.dut, self.rng.getrandbits(32 * self.config.cols)
        if dut.read_valid.value and dut.read_ready.value:
            row = int(dut.read_row.value)
            values = block.to_bits(self.model.accumulators[row : row + 1])
        self._rows.append(values)
        dut.read_values.value = self._rows.popleft()
        dut.read_ready.value = self.rng.random() >= self.stall

    async def _write(self, bursts, beats):
        while True:
            burst = await bursts.get()
            first, size = block.burst_bytes(burst)
            written = {}
            for address in block.beat_addresses(first, size):
                beat = await beats.get()
                self.beat_cycles.append(self.cycle)
                written |= {address + n: b for n, b in block.masked_bytes(beat.data, beat.strobes)}
            assert list(written) == list(range(first, first + size)), "wrong strobes"
            if first < block.MEMORY_BYTES:
                self.memory[first : first + size] = list(written.values())
            self._unanswered.append((burst.index, first >= block.MEMORY_BYTES))

    def _answer(self):
        answering = bool(self._unanswered) and self.rng.random() >= 2 * self.stall
        answering &= self.cycle >= self.answers_from
        self.dut.answered.value = answering
        if answering:
            index, self.dut.error.value = self._unanswered.popleft()
            assert len(self.finishes) <= index, "a command finished before its last answer"

    async def start(self, commands):
        await self.reset()
        for index, command in enumerate(commands):
            base = self.bases[getattr(command, "slot", 0)]
            self.orders.put(
                block.order(command, index, base, widest_command(Unit.STORE, self.config))
            )

    async def check(self, commands):
        await self.start(self.add_signals(commands))
        await self.finished(commands)
        assert len(self.beat_cycles) == self.run_model(commands).counters["store_busy"]
        expected = self.model.memory.array
        np.testing.assert_array_equal(self.memory[block.DATA :], expected[block.DATA :])


def store(**fields):
    return Store(**{"slot": 0, "accumulator": 0, "columns": 4} | fields)


@cocotb.test
@block.each_pace
async def random_stores(dut, stall):
    bench = StoreBench(dut, stall)
    await bench.check([bench.generator.store() for _ in range(16)])


@cocotb.test
@block.each_pace
async def every_alignment_of_every_short_row(dut, stall):
    sweep = {"rows": BUS, "row_stride": 8 * BUS + 1, "accumulator_tile_stride": BUS}
    widths = range(1, 2 * CONFIG.cols + 2)
    commands = [
        store(offset=530 * (n - 1), columns=n, add_bias=True, bias=n, **sweep) for n in widths
    ]
    await StoreBench(dut, stall).check(commands)


@cocotb.test
async def aligned_rows_go_at_a_beat_a_cycle(dut):
    bench = StoreBench(dut)
    bench.bases[0] = block.DATA
    await bench.check([store(offset=512 * n, rows=9, row_stride=32) for n in range(3)])
    block.assert_full_rate(bench.beat_cycles, [9 * 2] * 3)


@cocotb.test
async def longer_rows_hide_the_pause_between_commands(dut):
    bench = StoreBench(dut)
    bench.bases[0] = block.DATA
    await bench.check([store(offset=512 * n, columns=5, rows=9, row_stride=32) for n in range(3)])
    assert bench.beat_cycles[-1] - bench.beat_cycles[0] + 1 == len(bench.beat_cycles)


@cocotb.test
@cocotb.parametrize(
    (
        ("name", "value", "others"),
        [
            ("accumulator", CONFIG.accumulator_rows - 2, {"rows": 3}),
            ("bias", Scratchpad.PARAMETER.size(CONFIG) - 15, {"add_bias": True}),
            ("offset", block.MEMORY_BYTES - block.DATA - 15, {}),
        ],
    )
)
async def one_place_past_the_end_faults(dut, name, value, others):
    bench = StoreBench(dut, stall=0.3)
    bench.bases[0] = block.DATA
    commands = [store(**others, **{name: value - 1}), store(**others, **{name: value})]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults
