"""The write half of the memory port, against cocotbext-axi's subordinate."""

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiSlaveWrite, AxiWriteBus

from tests.benches import block, port
from tests.benches.designs import CONFIG
from tilemac_hw.engine.ports import write_beat_layout
from tilemac_sim.cocotb.bench import MemoryTarget
from tilemac_spec.faults import Cause


class WriteBench(port.PortBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall, writes=True)
        self.beats = self.source("beat")
        self.memory = self.model.memory.array
        self.expected, self.errors = self.memory.copy(), []
        target = MemoryTarget(self.model.memory)
        self.bus = AxiSlaveWrite(AxiWriteBus.from_prefix(dut, "bus"), dut.clk, dut.rst, target)
        self.add_stalls(self.bus)
        self.on_each_cycle(self._take_answer)

    def _take_answer(self):
        if self.dut.answered.value:
            self.errors.append(bool(self.dut.error.value))

    def send_beats(self, first, size):
        for address in block.beat_addresses(first, size):
            lanes = [n for n in range(CONFIG.bus_bytes) if first <= address + n < first + size]
            data, strobes = self.rng.getrandbits(CONFIG.bus_bits), sum(1 << n for n in lanes)
            self.beats.put(block.pack(write_beat_layout(CONFIG), data=data, strobes=strobes))
            for lane, byte in block.masked_bytes(data, strobes):
                self.expected[address + lane :][:1] = byte

    async def check(self, count):
        self.errors.clear()
        bursts = [self.random_burst() for _ in range(count)]
        for burst in bursts:
            self.request(*burst)
            self.send_beats(*burst)
        await self.until(lambda: len(self.errors) == count)
        await self.until(lambda: self.dut.quiet.value, cycles=3)
        assert self.errors == [first >= block.MEMORY_BYTES for first, _ in bursts]
        np.testing.assert_array_equal(self.memory, self.expected)
        return sum(size for _, size in bursts)


@cocotb.test
@block.each_pace
async def only_strobed_bytes_change_and_each_burst_is_answered(dut, stall):
    bench = WriteBench(dut, stall)
    await bench.reset()
    assert await bench.check(80) == bench.bytes


@cocotb.test
@cocotb.parametrize(address=port.REFUSED)
async def a_burst_outside_the_windows_is_refused_with_its_data(dut, address):
    bench = WriteBench(dut)
    await bench.reset()
    bench.send_beats(address, 1)
    await bench.check_refusal(address, Cause.WRITE_OUTSIDE_WINDOW)
    assert not bench.beats.idle()


@cocotb.test
async def a_halt_pays_the_beats_owed_and_writes_nothing(dut):
    bench = WriteBench(dut, stall=0.3)
    await bench.reset()
    for _ in range(8):
        for _ in range(6):
            bench.request(*bench.random_burst())
        await bench.until(lambda: not dut.quiet.value)
        await ClockCycles(dut.clk, bench.rng.randint(1, 10))
        dut.beat_payload.value = 2 ** len(dut.beat_payload) - 1
        dut.halt.value = 1
        await bench.until(lambda: bench.requests.idle() and dut.quiet.value)
        await ClockCycles(dut.clk, 2)
        assert bench.bus.aw_channel.empty() and bench.bus.w_channel.empty()
        dut.halt.value = 0
        await bench.check(2)
