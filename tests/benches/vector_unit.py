"""The vector unit and two custom units, in their store unit, with loads that take the write bus."""

import itertools

import cocotb
import numpy as np

from tests.benches import block
from tests.benches.designs import VECTOR_CONFIG as CONFIG
from tests.benches.store_unit import StoreBench, store
from tests.fuzz.generator import Generator
from tests.fuzz.vectors import with_corners
from tilemac_hw.engine.vector.results import scratchpad_write_layout
from tilemac_spec.commands import Scratchpad
from tilemac_spec.vector import INT32_MAX, INT32_MIN, Configure, Custom, Rounding, Vector, Width

LANES, SIZE = CONFIG.vector_lanes, Scratchpad.PARAMETER.size(CONFIG)
WORDS = {"width": Width.WORD, "first_width": Width.WORD}
LOCAL = {"to_scratchpad": True, "target": Scratchpad.WEIGHT}


class VectorBench(StoreBench):
    config = CONFIG

    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.generator = Generator(self.rng, self.config, self.bases, vector=True)
        self.write_cycles = []
        self.put(0, np.frombuffer(with_corners(self.rng, self.rng.randbytes(SIZE)), np.int8))
        self.on_each_cycle(self._take_write)

    def put(self, address, values):
        for scratchpads in (self.scratchpads, self.model.scratchpads):
            scratchpads[Scratchpad.PARAMETER][address:][: values.nbytes] = values.view(np.int8)

    def _take_write(self):
        dut = self.dut
        if dut.write_valid.value and dut.write_ready.value:
            self.write_cycles.append(self.cycle)
            found = block.read(dut.write_payload, scratchpad_write_layout(CONFIG))
            scratchpad = self.scratchpads[Scratchpad(found.target)].view(np.uint8)
            for lane, byte in block.masked_bytes(found.write.data, found.write.mask):
                scratchpad[(found.write.address + lane) % len(scratchpad)] = byte
        dut.write_ready.value = self.rng.random() >= self.stall

    async def check(self, commands):
        await super().check(commands)
        for target, expected in self.model.scratchpads.items():
            np.testing.assert_array_equal(self.scratchpads[target], expected)


@cocotb.test
@block.each_pace
async def random_commands(dut, stall):
    bench = VectorBench(dut, stall)
    vectors, commands = bench.generator.vectors, []
    for _ in range(6):
        others = bench.rng.choices((vectors.vector, bench.generator.store), (3, 1), k=2)
        commands += [vectors.configure(), *(make() for make in others)]
    await bench.check([vectors.setup(), *commands])


@cocotb.test
async def ties_and_the_ends_of_the_range_in_each_rounding(dut):
    bench = VectorBench(dut)
    # Thirds of 2**32 - 1 and of 2**32 + 2, whose halves lie just at and just past the range.
    values = [-10, -6, -5, -3, -2, 2, 5, 6, 0x55555555, -0x55555556, INT32_MAX, INT32_MIN]
    bench.put(0, np.array(values, "<i4"))
    scales = (1, 2, 0), (1, 2, 1), (1, 2, 2), (3, 1, 0), (INT32_MIN, 63, 31)
    commands = []
    for n, (rounding, (multiplier, shift, early)) in enumerate(itertools.product(Rounding, scales)):
        commands.append(
            Configure(multiplier=multiplier, shift=shift, early=early, rounding=rounding)
        )
        commands.append(Vector(offset=48 * n, columns=len(values), **WORDS))
    await bench.check(commands)


@cocotb.test
async def each_custom_unit_and_none(dut):
    bench = VectorBench(dut, stall=0.3)
    rows = {"rows": 3, "first_row_stride": 7, "row_stride": 41, "width": Width.WORD}
    await bench.check(
        [
            Configure(),
            Custom(unit=0, columns=LANES + 2, **rows),
            Custom(unit=1, columns=5, offset=200, **rows),
            Vector(columns=5, offset=400, **rows),
            Custom(unit=1, columns=5, **rows, **LOCAL),
        ]
    )


@cocotb.test
@cocotb.parametrize(
    (
        ("terms", "fields"),
        [
            (1, {}),
            (1, {"from_accumulators": True}),
            (2, {"from_accumulators": True, "has_second": True}),
            (5, {"taps_x": 2, "taps_y": 2, "has_second": True}),
        ],
    )
)
async def rows_of_one_step_go_at_a_term_a_cycle(dut, terms, fields):
    bench, rows = VectorBench(dut), 60 // terms
    await bench.check([Configure(), Vector(columns=LANES, rows=rows, **LOCAL, **fields)])
    assert np.diff(bench.write_cycles).tolist() == [terms] * (rows - 1)


@cocotb.test
async def commands_start_without_answers_and_finish_in_order(dut):
    bench = VectorBench(dut)
    bench.answers_from = bench.cycle + 400
    local = Vector(columns=1, **LOCAL)
    await bench.check([store(), Configure(), local, Configure(), Vector(columns=1), store()])
    assert bench.beat_cycles[-1] < bench.answers_from


@cocotb.test
async def a_stalled_memory_loses_no_result(dut):
    bench = VectorBench(dut, stall=0.45)
    await bench.check([Configure(), Vector(columns=80 * LANES, width=Width.WORD)])


BEYOND = [
    (Vector, "first", SIZE - 15, {"columns": 3, "taps_y": 2, "tap_y_stride": 4, **WORDS}),
    (
        Vector,
        "second",
        SIZE - 8,
        {"columns": 6, "has_second": True, "rows": 2, "second_row_stride": 3},
    ),
    (Vector, "offset", Scratchpad.WEIGHT.size(CONFIG) - 4, {"columns": 5, **LOCAL}),
    (Custom, "offset", Scratchpad.WEIGHT.size(CONFIG) - 2, {"columns": 5, "unit": 1, **LOCAL}),
    (Vector, "accumulator", CONFIG.accumulator_rows, {"columns": 1, "from_accumulators": True}),
    (Configure, "shifts", SIZE - 7, {"columns": 2, "scale_by_column": True}),
    (Configure, "table", SIZE - 255, {"copy_table": True}),
]


@cocotb.test
@cocotb.parametrize(case=range(len(BEYOND)))
async def one_place_past_the_end_faults(dut, case):
    bench, (kind, name, value, others) = VectorBench(dut), BEYOND[case]
    commands = [Configure(), kind(**others, **{name: value - 1}), kind(**others, **{name: value})]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults
