"""The float lanes in their store unit, with the multipliers that they borrow."""

import cocotb
import numpy as np

from tests.benches import block
from tests.benches.designs import FLOAT_CONFIG as CONFIG
from tests.benches.store_unit import store
from tests.benches.vector_unit import VectorBench
from tests.fuzz.floats import CORNERS, with_floats
from tilemac_hw.engine.scratchpad import write_layout
from tilemac_spec.commands import Scratchpad
from tilemac_spec.floats import (
    COLUMN,
    SAME,
    FloatVector,
    Function,
    Operand,
    Operation,
    Reduction,
    Result,
)
from tilemac_spec.vector import Configure, Vector

LANES, SIZE = CONFIG.vector_lanes, Scratchpad.PARAMETER.size(CONFIG)
EACH, ROW = Operand.each(0), Operand.row(0, 4)
LOCAL = {"to_scratchpad": True, "offset": SIZE // 2}


class FloatBench(VectorBench):
    config = CONFIG

    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.put(0, np.frombuffer(with_floats(self.rng, self.rng.randbytes(SIZE)), np.int8))
        for port in range(2):
            contents = self.scratchpads[Scratchpad.PARAMETER]
            self.serve_scratchpad(f"floats_parameters_{port}", contents)
        self._claims = 0
        self.on_each_cycle(self._take_floats)

    def _take_floats(self):
        enables = int(self.dut.floats_write_enables.value)
        assert enables == self._claims, "a write must be claimed in the cycle before"
        self._claims = int(self.dut.floats_claims.value)
        if enables:
            self.write_cycles.append(self.cycle)
            scratchpad = self.scratchpads[Scratchpad(enables.bit_length() - 1)].view(np.uint8)
            write = block.read(self.dut.floats_write, write_layout(4 * LANES))
            for lane, byte in block.masked_bytes(write.data, write.mask):
                scratchpad[(write.address + lane) % len(scratchpad)] = byte


@cocotb.test
@block.each_pace
async def random_commands_among_the_others(dut, stall):
    bench = FloatBench(dut, stall)
    generator = bench.generator
    makers = generator.floats.command, generator.vectors.vector, generator.store
    commands = [make() for make in bench.rng.choices(makers, (6, 1, 1), k=16)]
    await bench.check([generator.vectors.setup(), generator.vectors.configure(), *commands])


@cocotb.test
async def corners_of_each_step(dut):
    bench, count = FloatBench(dut), len(CORNERS)
    bench.bases[0] = block.DATA
    bench.put(0, CORNERS)
    steps = [{"function": function} for function in Function]
    steps += [{"result": Result.INT8}, {"result": Result.INT32}, {"c": SAME}]
    steps += [{"c": Operand.constant(0.5)}, {"operation": Operation.MAX, "b": ROW}, {"b": ROW}]
    commands = [
        FloatVector(a=EACH, columns=count, offset=4 * count * n, **fields)
        for n, fields in enumerate(steps)
    ]
    # Sums of neighbours, whose leading bits lie in the same digit or in different ones.
    pairs = {"a": Operand.each(0, 4), "columns": 2, "rows": count - 1, "result": Result.NONE}
    for n, reduction in enumerate((Reduction.SUM, Reduction.ARG_MAX), 1):
        where = {"reduced": 4 * count * n, "reduced_stride": 4}
        commands.append(FloatVector(**pairs, **where, reduction=reduction))
    await bench.check(commands)


@cocotb.test
@cocotb.parametrize(
    (
        ("cycles", "fields"),
        [
            (1, {"a": EACH, "e": EACH, "c": SAME, "function": Function.EXP2}),
            (1, {"a": Operand.sums(0), "c": ROW, "d": EACH}),
            (2, {"a": EACH, "b": ROW, "c": EACH}),
            (2, {"a": COLUMN, "reduction": Reduction.SUM}),
        ],
    )
)
async def rows_of_one_step_keep_their_rate(dut, cycles, fields):
    bench, rows = FloatBench(dut), 40
    await bench.check([FloatVector(columns=LANES, rows=rows, **LOCAL, **fields)])
    # Reductions fill the cycles between results, and the last few trail them.
    trailing = 15 * ("reduction" in fields)
    assert 0 <= bench.write_cycles[-1] - bench.write_cycles[0] - cycles * (rows - 1) <= trailing


@cocotb.test
async def a_command_runs_while_the_last_ones_results_wait_for_memory(dut):
    bench = FloatBench(dut)
    commands = [FloatVector(a=COLUMN, columns=100 * LANES), FloatVector(a=EACH, columns=1, **LOCAL)]
    await bench.check([*commands, store(), Configure(), Vector(columns=1)])
    assert bench.write_cycles[0] < bench.beat_cycles[150]


@cocotb.test
async def a_stalled_memory_loses_no_result(dut):
    bench = FloatBench(dut, stall=0.45)
    await bench.check([FloatVector(a=COLUMN, columns=220 * LANES)])


BEYOND = [
    lambda n: {"a": Operand.each(SIZE - 20 + 4 * n, 8), "rows": 2},
    lambda n: {"e": Operand.row(SIZE - 4 + 4 * n)},
    lambda n: {"a": Operand.sums(CONFIG.accumulator_rows - 1 + n)},
    lambda n: {"to_scratchpad": True, "result": Result.INT8, "offset": SIZE - 3 + n},
    lambda n: {"reduction": Reduction.MAX, "reduced": SIZE - 4 + 4 * n},
]


@cocotb.test
@cocotb.parametrize(case=range(len(BEYOND)))
async def one_place_past_the_end_faults(dut, case):
    bench = FloatBench(dut)
    commands = [FloatVector(**{"a": COLUMN, "columns": 3} | BEYOND[case](n)) for n in range(2)]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults
