"""The matrix unit and its array, between scratchpads and accumulators with their real latencies."""

import collections
import dataclasses
import itertools

import cocotb
import numpy as np
from amaranth.lib import data

from tests.benches import block
from tests.benches.designs import CONFIG
from tilemac_hw.engine import accumulators
from tilemac_hw.engine.matrix.interface import sum_shape
from tilemac_spec.commands import Matmul, Scratchpad

SUMS = data.ArrayLayout(sum_shape(CONFIG.rows), CONFIG.cols)
PLAIN = Matmul(
    activation=1,
    weight=2,
    accumulator=0,
    weight_row_stride=CONFIG.cols,
    weight_step_stride=CONFIG.rows * CONFIG.cols,
    points=accumulators.UPDATE_LATENCY,
    activation_point_stride=7,
    depth=3 * CONFIG.rows,
)


class MatrixBench(block.BlockBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.orders = self.source("order")
        self.serve_scratchpad("activations", self.model.scratchpads[Scratchpad.ACTIVATION])
        self.serve_scratchpad("weights", self.model.scratchpads[Scratchpad.WEIGHT])
        self.accumulators = self.model.accumulators.copy()
        self.busy_cycles = []
        self._under_way = collections.deque([None] * accumulators.READ_LATENCY)
        self.on_each_cycle(self._take_update)
        self.watch_finishes()

    def _take_update(self):
        dut, update = self.dut, None
        if dut.busy.value:
            self.busy_cycles.append(self.cycle)
        if dut.update_valid.value:
            row = int(dut.update_row.value) % CONFIG.accumulator_rows
            assert row not in [other[0] for other in self._under_way if other], "row not settled"
            update = row, self.accumulators[row] * int(dut.update_accumulate.value)
        self._under_way.append(update)
        if due := self._under_way.popleft():
            row, before = due
            self.accumulators[row] = before + np.array(block.read(dut.update_sums, SUMS), np.int32)

    async def start(self, commands):
        await self.reset()
        for index, command in enumerate(commands):
            self.orders.put(block.order(command, index))

    async def check(self, commands):
        await self.start(self.add_signals(commands))
        await self.finished(commands)
        assert len(self.busy_cycles) == self.run_model(commands).counters["matrix_busy"]
        np.testing.assert_array_equal(self.accumulators, self.model.accumulators)


@cocotb.test
@block.each_pace
async def random_matmuls(dut, stall):
    bench = MatrixBench(dut, stall)
    await bench.check([bench.generator.matmul() for _ in range(16)])


@cocotb.test
@cocotb.parametrize(weight=[-128, 127])
async def the_widest_operands_do_not_overflow(dut, weight):
    bench = MatrixBench(dut)
    bench.model.scratchpads[Scratchpad.ACTIVATION][:] = -128
    bench.model.scratchpads[Scratchpad.WEIGHT][:] = weight
    await bench.check([dataclasses.replace(PLAIN, activation_zero=127, weight_zero=~weight)])
    assert abs(bench.accumulators[0, 0]) == 255 * 255 * PLAIN.depth


@cocotb.test
async def a_pass_may_start_on_any_row_of_the_one_before(dut):
    bench, points = MatrixBench(dut), accumulators.UPDATE_LATENCY + 2
    long = dataclasses.replace(PLAIN, points=points, depth=CONFIG.rows, accumulate=True)
    starts = [row for second in range(points + 1) for row in (0, second)]
    await bench.check([dataclasses.replace(long, accumulator=row) for row in starts])


@cocotb.test
async def a_depthwise_pass_may_share_rows_with_its_neighbours(dut):
    bench, commands = MatrixBench(dut), []
    plain = dataclasses.replace(PLAIN, points=3, depth=CONFIG.rows, accumulate=True)
    strip = dataclasses.replace(plain, depthwise=True, points=1, lines=3, accumulator_gap=4)
    strip.activation_line_stride = 31
    for lead_points, lead_lines, row in itertools.product((0, 1), (0, 1), (0, 5, 10)):
        led = dataclasses.replace(strip, lead_points=lead_points, lead_lines=lead_lines)
        commands += [strip, dataclasses.replace(led, accumulator=row)]
        commands += [dataclasses.replace(plain, accumulator=at) for at in (row + 5, 8)]
        commands += [dataclasses.replace(led, accumulator=10), plain]
    await bench.check(commands)


@cocotb.test
async def strips_follow_each_other_with_no_gap(dut):
    bench = MatrixBench(dut)
    fields = {"depthwise": True, "lead_points": 1, "lead_lines": 1, "accumulator_gap": 6}
    strip = dataclasses.replace(PLAIN, **fields, points=2, lines=3, depth=CONFIG.rows)
    await bench.check([dataclasses.replace(strip, accumulator=row) for row in (0, 2, 4, 6)])
    assert bench.busy_cycles[-1] - bench.busy_cycles[0] + 1 == len(bench.busy_cycles) == 4 * 4 * 3


@cocotb.test
async def no_cycle_is_lost_between_tiles_or_commands(dut):
    bench = MatrixBench(dut)
    await bench.check([dataclasses.replace(PLAIN, weight=n, accumulate=True) for n in range(4)])
    assert bench.busy_cycles[-1] - bench.busy_cycles[0] + 1 == len(bench.busy_cycles)


@cocotb.test
@cocotb.parametrize(
    change=[
        {"activation": Scratchpad.ACTIVATION.size(CONFIG) - 3 * 7 - PLAIN.depth + 1},
        {"weight": Scratchpad.WEIGHT.size(CONFIG) - PLAIN.depth * CONFIG.cols + 1},
        {"accumulator": CONFIG.accumulator_rows - PLAIN.points + 1},
    ]
)
async def one_place_past_the_end_faults(dut, change):
    bench = MatrixBench(dut)
    fits = {name: value - 1 for name, value in change.items()}
    commands = [dataclasses.replace(PLAIN, **fields) for fields in (fits, change)]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults
