"""The read half of the memory port, against cocotbext-axi's subordinate."""

import cocotb
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiReadBus, AxiSlaveRead

from tests.benches import block, port
from tests.benches.designs import CONFIG
from tilemac_hw.engine.ports import read_beat_layout
from tilemac_sim.cocotb.bench import MemoryTarget
from tilemac_spec.faults import Cause


class ReadBench(port.PortBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall, writes=False)
        self.beats = self.sink("beat", read_beat_layout(CONFIG))
        target = MemoryTarget(self.model.memory)
        self.bus = AxiSlaveRead(AxiReadBus.from_prefix(dut, "bus"), dut.clk, dut.rst, target)
        self.add_stalls(self.bus)

    async def check(self, count):
        bursts = [(self.random_burst(), self.rng.getrandbits(1)) for _ in range(count)]
        for burst, fetch in bursts:
            self.request(*burst, fetch=fetch)
        for burst, fetch in bursts:
            for address in block.beat_addresses(*burst):
                beat = await self.beats.get()
                data = block.to_bits(self.model.memory.array[address:][: CONFIG.bus_bytes])
                error = address >= block.MEMORY_BYTES
                assert (beat.data, beat.error, beat.fetch) == (data, error, fetch)
        await self.until(lambda: self.dut.quiet.value, cycles=4)
        return sum(size for (_, size), _ in bursts)


@cocotb.test(timeout_time=1, timeout_unit="ms")
@block.each_pace
async def beats_come_back_in_order_with_their_owner(dut, stall):
    bench = ReadBench(dut, stall)
    await bench.reset()
    assert await bench.check(80) == bench.bytes


@cocotb.test
@cocotb.parametrize(address=port.REFUSED)
async def a_burst_outside_the_windows_is_refused(dut, address):
    bench = ReadBench(dut)
    await bench.reset()
    await bench.check_refusal(address, Cause.READ_OUTSIDE_WINDOW)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_halt_drains_the_bus_and_leaves_no_stale_beat(dut):
    bench = ReadBench(dut, stall=0.3)
    await bench.reset()
    for _ in range(8):
        for _ in range(6):
            bench.request(*bench.random_burst())
        await ClockCycles(dut.clk, bench.rng.randint(2, 30))
        dut.halt.value = 1
        await bench.until(lambda: bench.requests.idle() and dut.quiet.value)
        await ClockCycles(dut.clk, 2)
        assert bench.bus.ar_channel.empty() and bench.bus.r_channel.idle()
        bench.beats.clear()
        dut.halt.value = 0
        await bench.check(2)
