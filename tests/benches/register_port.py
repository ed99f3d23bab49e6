"""The accelerator's register port, under cocotbext-axi's manager, with the core held in reset."""

import dataclasses

import cocotb
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiResp

from tests.benches.block import each_pace
from tests.benches.designs import TINY
from tilemac_sim.cocotb.bench import Bench
from tilemac_spec.registers import (
    HOST,
    HOST_RAM_BASE,
    INTERFACE_VERSION,
    MAGIC_WORD,
    RAM_BYTES,
    Access,
    Status,
)

bounded = cocotb.test(timeout_time=1, timeout_unit="ms")
#: Every register but `core_run`, which would start a core that has no firmware.
STORED = {
    register.of(context): register
    for register in HOST
    if Access.STORED in register.access and register.name != "core_run"
    for context in range(TINY.contexts if register.per_context else 1)
}


async def start(dut, stall=0):
    bench = Bench(dut, stall=stall)
    await bench.reset()
    return bench


@bounded
async def the_device_says_what_it_is(dut):
    port = (await start(dut)).registers
    expected = {"magic": MAGIC_WORD, "version": INTERFACE_VERSION, "status": Status.QUIET}
    parameters = dataclasses.asdict(TINY) | {"units": len(TINY.units)}
    parameters["transpose"] |= parameters.pop("depthwise") << 1
    # These share that register too, and are zero for the reference memory.
    assert parameters.pop("memory_bits") == parameters.pop("memory_latency") == 0
    expected |= {f"config_{name}": value for name, value in parameters.items()}
    assert {name: await port.read_dword(HOST[name].address) for name in expected} == expected


@bounded
@each_pace
async def each_stored_register_keeps_its_own_bits_until_reset(dut, stall):
    bench = await start(dut, stall)
    values = {address: bench.rng.getrandbits(32) for address in STORED}
    for address, value in values.items():
        await bench.registers.write_dword(address, value)
    for address, register in STORED.items():
        assert await bench.registers.read_dword(address) == values[address] % 2**register.width
    await bench.reset()
    assert not any([await bench.registers.read_dword(address) for address in STORED])


@bounded
@each_pace
async def byte_strobes_hold_while_reads_and_writes_compete(dut, stall):
    bench = await start(dut, stall)
    port, rng = bench.registers, bench.rng

    async def scribble(base, size):
        expected = bytearray(rng.randbytes(size))
        await port.write(base, expected)
        for _ in range(8):
            at = rng.randrange(size)
            data = rng.randbytes(rng.randint(1, size - at))
            expected[at : at + len(data)] = data
            assert (await port.write(base + at, data)).resp == AxiResp.OKAY
            assert (await port.read(base, size)).data == expected

    places = (HOST["session"].address, 4), (HOST_RAM_BASE, 8), (HOST_RAM_BASE + RAM_BYTES - 8, 8)
    for task in [cocotb.start_soon(scribble(*place)) for place in places]:
        await task


@bounded
async def a_bad_access_gets_an_error_and_changes_nothing(dut):
    port = (await start(dut, stall=0.3)).registers
    magic, session = HOST["magic"].address, HOST["session"].address
    await port.write_dword(HOST_RAM_BASE, 0x1234)
    unused_context = HOST["doorbell"].of(TINY.contexts)
    for address in (0xFC, unused_context, 0x4000 + session, HOST_RAM_BASE + RAM_BYTES, 0xFFFC):
        assert (await port.write(address, b"\xff" * 4)).resp == AxiResp.SLVERR
        assert (await port.read(address, 4)).resp == AxiResp.SLVERR
    assert (await port.write(magic, b"\xff" * 4)).resp == AxiResp.SLVERR
    found = [await port.read_dword(address) for address in (magic, session, HOST_RAM_BASE)]
    assert found == [MAGIC_WORD, 0, 0x1234]


@bounded
async def the_interrupt_is_high_while_a_notice_is_unseen(dut):
    port = (await start(dut)).registers
    notices = await port.read_dword(HOST["notices"].address)
    for noticed, level in ((notices + 1, 1), (notices, 0)):
        await port.write_dword(HOST["noticed"].address, noticed)
        await ClockCycles(dut.clk, 2)
        assert dut.irq.value == level


@bounded
async def the_clock_counter_counts_cycles(dut):
    bench = await start(dut)
    samples = []
    for _ in range(2):
        await ClockCycles(dut.clk, 100)
        samples.append(await bench.registers.read_dword(HOST["clock_low"].address) - bench.cycle)
    assert samples[0] == samples[1]
