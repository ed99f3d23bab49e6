"""The whole engine on cocotbext-axi's subordinate, judged by the model as in the fuzzer."""

import collections

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiSlave

from tests.benches import block
from tests.benches.designs import TINY
from tests.fuzz import rounds
from tilemac_hw.engine.interface import EVENTS, JOB
from tilemac_sim.cocotb.bench import ClockedBench, MemoryTarget
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import COMMAND_BYTES, Load, Scratchpad, Store
from tilemac_spec.encoding import encode, encode_bindings, layout
from tilemac_spec.faults import Cause

BINDINGS, COMMANDS = 0x1F00, 0x0F00


class EngineBench(ClockedBench):
    def __init__(self, dut, stall):
        super().__init__(dut, stall=stall)
        self.memory = Memory(rounds.MEMORY_BYTES)
        target = MemoryTarget(self.memory)
        bus = AxiSlave(AxiBus.from_prefix(dut, "bus"), dut.clk, dut.rst, target=target)
        self.add_stalls(bus.read_if, bus.write_if)
        dut.control_job_valid.value = dut.control_abort.value = dut.control_clear.value = 0
        dut.control_windows.value = block.pack_windows(rounds.WINDOWS)

    async def pulse(self, signal):
        signal.value = 1
        await RisingEdge(self.dut.clk)
        signal.value = 0

    async def start(self, records, bases):
        self.memory.write(BINDINGS, encode_bindings(bases))
        self.memory.write(COMMANDS, records)
        job = {"commands": COMMANDS, "count": len(records) // COMMAND_BYTES, "bindings": BINDINGS}
        self.dut.control_job_payload.value = block.pack(JOB, **job)
        await self.pulse(self.dut.control_job_valid)
        assert self.dut.control_job_ready.value

    async def end(self):
        """Wait for the job to end and the bus to go quiet. Returns its fault and its counts."""
        dut, seen = self.dut, collections.Counter()
        await RisingEdge(dut.clk)
        while dut.control_running.value:
            seen[int(dut.control_events.value)] += 1
            await RisingEdge(dut.clk)
        fault = block.read_fault(dut.control_fault)
        assert bool(dut.control_done.value) != bool(fault)
        if fault:
            await self.pulse(dut.control_clear)
        await RisingEdge(dut.clk)
        while not dut.control_quiet.value:
            await RisingEdge(dut.clk)
        events = [(EVENTS.from_bits(bits), times) for bits, times in seen.items()]
        return fault, {name: sum(e[name] * times for e, times in events) for name, _ in EVENTS}

    async def play(self, count):
        game = rounds.Round(self.rng.getrandbits(32), TINY)
        self.memory.write(rounds.COMMAND_AREA.stop, game.contents)
        for records in game.buffers(count):
            await self.start(records, game.bases)
            command_area = self.memory.read(0, rounds.COMMAND_AREA.stop)
            fault, counters = await self.end()
            game.judge(
                command_area=command_area,
                commands=COMMANDS,
                bindings=BINDINGS,
                fault=fault,
                memory=self.memory.array,
                counters=counters,
            )


@cocotb.test(timeout_time=2, timeout_unit="ms")
@block.each_pace
async def random_buffers_agree_with_the_model(dut, stall):
    bench = EngineBench(dut, stall)
    await bench.reset()
    await bench.play(4)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_refused_command_is_halted_before_it_reaches_the_bus(dut):
    """A row of no bytes would make a burst that ends before it begins, and whose length wraps."""
    bench, base = EngineBench(dut, stall=0), rounds.BUFFER_AREA.start + 0xFF8
    await bench.reset()
    load = Load(target=Scratchpad.WEIGHT, local=0, length=1, slot=0)
    for command, count in ((load, "length"), (Store(slot=0, accumulator=0, columns=1), "columns")):
        (field,) = (field for field in layout(type(command)) if field.name == count)
        bits = int.from_bytes(encode([command]), "little")
        for spoilt in (bits ^ 1 << field.offset, bits | 0x80):
            await bench.start(spoilt.to_bytes(COMMAND_BYTES, "little"), [base])
            assert (await bench.end())[0].cause in (Cause.BAD_FIELD, Cause.UNKNOWN_OPCODE)
            # These hold the last address that each channel carried.
            assert (int(dut.bus_araddr.value), int(dut.bus_awaddr.value)) == (COMMANDS, 0)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_job_taken_straight_after_an_abort_sees_none_of_its_bursts(dut):
    bench = EngineBench(dut, stall=0.3)
    await bench.reset()
    base = rounds.BUFFER_AREA.start
    load = Load(target=Scratchpad.PARAMETER, local=0, length=256, slot=0)
    endless = [
        Load(target=Scratchpad.WEIGHT, local=0, length=99, rows=65535, slot=0),
        Store(slot=0, offset=0x2000, accumulator=0, columns=40, planes=65535),
    ]
    copy = Store(slot=0, offset=0x1000, accumulator=0, columns=64, add_bias=True, wait=load.UNIT)
    load.signal = copy.UNIT
    # An earlier test may have used the accumulators, so they are read with no bias first.
    await bench.start(encode([Store(slot=0, accumulator=0, columns=64)]), [base])
    await bench.end()
    sums = bench.memory.array[base:][:256].view("<u4").copy()
    for delay in (1, 2, 30, 90, 150):
        bench.memory.write(base, bench.rng.randbytes(256))
        await bench.start(encode(endless), [base])
        await ClockCycles(dut.clk, delay)
        await bench.pulse(dut.control_abort)
        await bench.pulse(dut.control_clear)
        assert block.read_fault(dut.control_fault).cause is Cause.WATCHDOG
        await bench.start(encode([load, copy]), [base])
        assert (await bench.end())[0] is None
        words = bench.memory.array[base:].view("<u4")
        assert (words[0x400:][:64] == words[:64] + sums).all()
