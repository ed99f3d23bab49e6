"""The load unit, between a memory that answers its bursts and scratchpads that take its writes."""

import cocotb
import numpy as np

from tests.benches import block
from tests.benches.designs import CONFIG
from tilemac_hw.engine.records import LOCAL_BITS, burst_layout
from tilemac_hw.engine.scratchpad import write_layout
from tilemac_sim.model import accesses
from tilemac_sim.model.port import beats
from tilemac_spec.commands import Fill, Load, Scratchpad, Width
from tilemac_spec.memory import bursts

BUS = CONFIG.bus_bytes


class LoadBench(block.BlockBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.orders, self.beats = self.source("order"), self.source("beat")
        self.scratchpads = [
            array.view(np.uint8).copy() for array in self.model.scratchpads.values()
        ]
        self.bursts, self.write_cycles, self._landing = [], [], []
        cocotb.start_soon(self._answer(self.sink("burst", burst_layout(CONFIG))))
        self.on_each_cycle(self._take_write)
        self.watch_finishes()

    async def _answer(self, requests):
        while True:
            self.bursts.append(block.burst_bytes(await requests.get()))
            for address in block.beat_addresses(*self.bursts[-1]):
                data = block.to_bits(self.model.memory.array[address : address + BUS])
                self.beats.put(data | (address >= block.MEMORY_BYTES) << CONFIG.bus_bits)

    def _take_write(self):
        """A write lands a cycle late, when it is known whether its bytes are scattered."""
        dut = self.dut
        for scratchpad, address, byte in self._landing:
            if dut.scatter_enable.value:
                address = int(dut[f"scatter_lines_{address % BUS}"].value) * BUS + address % BUS
            scratchpad[address % 2**LOCAL_BITS % len(scratchpad)] = byte
        self._landing = []
        if enables := int(dut.write_enables.value):
            self.write_cycles.append(self.cycle)
            scratchpad = self.scratchpads[(1, 2, 4).index(enables)]
            write = block.read(dut.write, write_layout(BUS))
            for lane, byte in block.masked_bytes(write.data, write.mask):
                self._landing.append((scratchpad, write.address + lane, byte))

    async def start(self, commands):
        await self.reset()
        for index, command in enumerate(commands):
            base = self.bases[getattr(command, "slot", 0)]
            self.orders.put(block.order(command, index, base, Load))

    async def check(self, commands):
        await self.start(self.add_signals(commands))
        await self.finished(commands)
        assert not self.run_model(commands).faults
        for found, expected in zip(self.scratchpads, self.model.scratchpads.values(), strict=True):
            np.testing.assert_array_equal(found.view(np.int8), expected)
        assert self.bursts == [
            burst
            for load in commands
            if isinstance(load, Load)
            for run in accesses.load_source(load, self.bases[load.slot]).runs()
            for row in run.tolist()
            for burst in bursts(row, load.length, BUS)
        ]


def load(**fields):
    return Load(**{"target": Scratchpad.WEIGHT, "local": 0, "length": 8, "slot": 0} | fields)


@cocotb.test
@block.each_pace
async def random_loads_and_fills(dut, stall):
    bench = LoadBench(dut, stall)
    makers = bench.generator.load, bench.generator.load, bench.generator.fill
    await bench.check([bench.rng.choice(makers)() for _ in range(25)])


@cocotb.test
async def every_pair_of_alignments_at_a_beat_a_cycle(dut):
    bench = LoadBench(dut)
    sweep = {"rows": BUS, "row_stride": 4 * BUS + 1, "local_row_stride": 3 * BUS}
    lengths = (1, BUS - 1, BUS, BUS + 1, 2 * BUS + 1, 2, 3, 2 * BUS)
    commands = [
        load(local=n * (3 * BUS * BUS + 1), length=length, flip=bool(n % 2), **sweep)
        for n, length in enumerate(lengths)
    ]
    await bench.check(commands)
    sources = [accesses.load_source(command, bench.bases[0]) for command in commands]
    block.assert_full_rate(bench.write_cycles, [beats(source, BUS) for source in sources])


@cocotb.test
@cocotb.parametrize(target=list(Scratchpad))
async def a_row_one_byte_past_the_end_faults(dut, target):
    bench, last = LoadBench(dut), target.size(CONFIG) - 9
    commands = [
        load(target=target, local=last, length=9),
        Fill(target=target, local=last - 1, length=9, rows=4, local_row_stride=1),
    ]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults


@cocotb.test
async def each_width_is_transposed_at_a_beat_a_cycle(dut):
    bench, commands = LoadBench(dut), []
    for width, local in zip(Width, (5, 301, 1010), strict=True):
        shape = {"rows": BUS, "length": 20, "row_stride": 4 * BUS + 1, "element_width": width}
        stride = CONFIG.transposed_stride(BUS, width.nbytes)
        commands.append(
            load(local=local, local_row_stride=width.nbytes, local_element_stride=stride, **shape)
        )
    # A row of several bursts.
    commands.append(load(local=1500, length=block.BLOCK_BYTES + 9, local_element_stride=BUS + 1))
    await bench.check(commands)
    sources = [accesses.load_source(command, bench.bases[0]) for command in commands]
    block.assert_full_rate(bench.write_cycles, [beats(source, BUS) for source in sources])


@cocotb.test
@cocotb.parametrize(stride=[BUS + 1, 2**23 + 1])
async def a_transposed_row_past_the_end_faults(dut, stride):
    bench, last = LoadBench(dut), Scratchpad.WEIGHT.size(CONFIG) - BUS - 2
    commands = [
        load(local=last, length=2, local_element_stride=BUS + 1),
        load(local=last, length=2, local_element_stride=stride, rows=2, local_row_stride=1),
    ]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults


@cocotb.test
async def an_error_response_names_its_burst(dut):
    bench = LoadBench(dut, stall=0.3)
    commands = [load(), load(rows=3, row_stride=block.MEMORY_BYTES + 3)]
    await bench.start(commands)
    assert [await bench.first_fault()] == bench.run_model(commands).faults
