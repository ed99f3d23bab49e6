"""The fetcher and the decoder: from a job to each unit's commands, or to a fault."""

import cocotb
from cocotb.triggers import ClockCycles

from tests.benches import block
from tests.benches.designs import CONFIG
from tilemac_hw.engine.interface import JOB
from tilemac_hw.engine.records import (
    DEPTHWISE_FIELDS,
    burst_layout,
    options_of,
    order_layout,
    widest_command,
)
from tilemac_spec.commands import COMMAND_BYTES, Fill, Matmul, Scratchpad, Unit
from tilemac_spec.encoding import encode, encode_bindings, layout, used_bits
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.formats import Format
from tilemac_spec.memory import Window
from tilemac_spec.vector import Configure, Vector, Width

BINDINGS, FIRST = 0x2000, 0x0F80


class FrontEndBench(block.BlockBench):
    def __init__(self, dut, stall=0):
        super().__init__(dut, stall)
        self.sinks = {
            u: self.sink(
                u.name.lower(), order_layout(widest_command(u, CONFIG), *options_of(CONFIG))
            )
            for u in Unit
        }
        self.fetched, self._beats, self.unreadable = [], [], None
        dut.beat_valid.value = dut.beat_payload.value = 0
        cocotb.start_soon(self._answer(self.sink("burst", burst_layout(CONFIG))))
        self.on_each_cycle(self._send_beat)

    async def _answer(self, requests):
        while True:
            self.fetched.append(block.burst_bytes(await requests.get()))
            self._beats += block.beat_addresses(*self.fetched[-1])

    def _send_beat(self):
        sending = bool(self._beats) and self.rng.random() >= self.stall
        self.dut.beat_valid.value = sending
        if sending:
            address = self._beats.pop(0)
            data = int.from_bytes(self.model.memory.read(address, CONFIG.bus_bytes), "little")
            self.dut.beat_payload.value = data | (address == self.unreadable) << CONFIG.bus_bits

    async def start(self, records):
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 2)
        self.model.memory.write(BINDINGS, encode_bindings(self.bases))
        self.model.memory.write(FIRST, records)
        count = len(records) // COMMAND_BYTES
        self.dut.job.value = block.pack(JOB, commands=FIRST, count=count, bindings=BINDINGS)
        self._beats.clear()
        self.dut.beat_valid.value = 0
        await self.reset()

    async def check_fault(self, records):
        await self.start(records)
        count = len(records) // COMMAND_BYTES
        faults = self.model.run(FIRST, count, BINDINGS, [Window(0, 15, True, True)]).faults
        assert [await self.first_fault()] == faults, records.hex()


@cocotb.test
@block.each_pace
async def each_command_reaches_its_unit_in_order(dut, stall):
    bench = FrontEndBench(dut, stall)
    commands = bench.generator.with_tokens(bench.generator.commands(40))
    await bench.start(encode(commands))
    await bench.until(lambda: dut.finished.value)
    for index, command in enumerate(commands):
        found = await bench.sinks[command.UNIT].get()
        assert found.command.as_bits() == int.from_bytes(encode([command]), "little")
        assert found.index == index
        if hasattr(command, "slot"):
            assert found.base == bench.bases[command.slot]
    await ClockCycles(dut.clk, 40)
    assert all(sink.empty() for sink in bench.sinks.values())
    assert block.read_fault(dut.fault) is None
    addresses = [BINDINGS, *range(FIRST, FIRST + len(commands) * COMMAND_BYTES, COMMAND_BYTES)]
    assert bench.fetched == [(address, COMMAND_BYTES) for address in addresses]


@cocotb.test
async def each_rule_of_the_encoding_is_checked(dut):
    bench, spoilt = FrontEndBench(dut), [0x00, 0x05, 0x12, 0x80, 0x90, 0xFF]
    made = bench.generator
    for command in (
        *(make() for make in (made.load, made.fill, made.matmul, made.store)),
        Configure(),
        Vector(columns=1),
    ):
        kind, bits = type(command), int.from_bytes(encode([command]), "little")
        spoilt += [bits | 1 << used_bits(kind), bits | 1 << 8 * COMMAND_BYTES - 1]
        for field in layout(kind):
            if field.low == 1:
                spoilt.append(bits & ~(field.high << field.offset))
            elif field.type is Format:
                spoilt += [bits | other << field.offset for other in list(Format)[1:]]
            elif field.type in (Unit, Scratchpad, Width):
                spoilt.append(bits | (kind.UNIT.value if field.type is Unit else 3) << field.offset)
    fields = {field.name: field.offset for field in layout(Matmul)}
    plain = Matmul(activation=0, weight=0, accumulator=0, weight_row_stride=0, points=1, depth=1)
    bits, mode = int.from_bytes(encode([plain]), "little"), 1 << fields["depthwise"]
    spoilt += [bits | 1 << fields[name] for name in DEPTHWISE_FIELDS[1:]]
    spoilt.append((bits | mode) + (CONFIG.rows << fields["depth"]))
    for bits in spoilt:
        await bench.check_fault(encode([Configure()]) + bits.to_bytes(COMMAND_BYTES, "little"))


@cocotb.test
async def a_vector_needs_a_configure_in_its_own_submission(dut):
    bench = FrontEndBench(dut)
    await bench.start(encode([Configure(), Vector(columns=1)]))
    await bench.until(lambda: dut.finished.value)
    await ClockCycles(dut.clk, 3)
    assert block.read_fault(dut.fault) is None
    await bench.check_fault(encode([Vector(columns=1), Configure()]))


@cocotb.test
async def a_second_wait_for_one_signal_is_a_deadlock(dut):
    bench = FrontEndBench(dut)
    makers = {Unit.LOAD: "load", Unit.MATRIX: "matmul", Unit.STORE: "store"}
    for sender in Unit:
        for receiver in ~sender:
            units = sender, receiver, receiver, sender
            commands = [getattr(bench.generator, makers[unit])() for unit in units]
            commands[0].signal = commands[3].signal = receiver
            commands[1].wait = commands[2].wait = sender
            await bench.check_fault(encode(commands))


@cocotb.test
@cocotb.parametrize(
    (
        ("record", "index", "beat"),
        [(BINDINGS, 0, 3), (FIRST, 0, 0), (FIRST + COMMAND_BYTES, 1, 7)],
    )
)
async def an_error_in_any_beat_is_a_fault_of_its_record(dut, record, index, beat):
    bench = FrontEndBench(dut, stall=0.3)
    bench.unreadable = record + beat * CONFIG.bus_bytes
    await bench.start(encode([Fill(target=Scratchpad.WEIGHT, local=0, length=1)] * 3))
    assert await bench.first_fault() == Fault(Cause.READ_ERROR, index, record)
