"""What the benches of single blocks share: streams of records, and stand-ins for the neighbours."""

import collections

import cocotb
import numpy as np
from amaranth.lib import data
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi.stream import define_stream

from tests.benches.designs import CONFIG
from tests.fuzz.generator import BUFFER_BYTES, Generator
from tilemac_hw.engine.interface import FAULT, WINDOW_SET
from tilemac_hw.engine.records import FINISH, options_of, order_layout
from tilemac_hw.engine.scratchpad import READ_LATENCY
from tilemac_sim.cocotb.bench import ClockedBench
from tilemac_sim.model.engine import Engine
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import SLOTS
from tilemac_spec.encoding import encode, encode_bindings
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.memory import BURST_BEATS, Window

_Bus, _Item, _Source, _Sink, _ = define_stream("Record", signals=["payload", "valid", "ready"])

#: Every bench runs at full speed, and then with stalls.
each_pace = cocotb.parametrize(stall=[0, 0.4])
BLOCK_BYTES = BURST_BEATS * CONFIG.bus_bytes
#: Cycles in which the load and store units walk no row, between one command and the next.
PAUSE = 3
MEMORY_BYTES, DATA = 0x8000, 0x4000


def pack(layout, **fields):
    return layout.const(fields).as_bits()


def read(signal, layout):
    return layout.from_bits(int(signal.value))


def read_fault(signal):
    fault = read(signal, FAULT)
    return Fault(Cause(fault.cause), fault.command, fault.address) if fault.cause else None


def pack_windows(windows):
    return WINDOW_SET.const([window._asdict() for window in windows]).as_bits()


def order(command, index, base=0, kind=None):
    """A command as the decoder hands it to a unit whose widest command is `kind`."""
    layout = order_layout(kind or type(command), *options_of(CONFIG))
    bits = int.from_bytes(encode([command]), "little")
    return bits | pack(layout, index=index, base=base)


def burst_bytes(burst):
    """The first byte of a burst record, and how many it has."""
    return burst.address, burst.last_byte - burst.address % BLOCK_BYTES + 1


def beat_addresses(first, size):
    return range(first - first % CONFIG.bus_bytes, first + size, CONFIG.bus_bytes)


def masked_bytes(value, mask):
    """The lanes that `mask` picks, with their bytes of `value`."""
    return [(n, value >> 8 * n & 0xFF) for n in range(mask.bit_length()) if mask >> n & 1]


def to_bits(array):
    return int.from_bytes(array.tobytes(), "little")


def assert_full_rate(cycles, counts):
    """Each command's `count` beats came back to back, and at most PAUSE cycles after the last's."""
    assert len(cycles) == sum(counts)
    idle, boundaries = np.diff(cycles) - 1, np.cumsum(counts)[:-1] - 1
    assert not np.delete(idle, boundaries).any(), idle
    assert idle[boundaries].max() <= PAUSE, idle


class Source(_Source):
    def put(self, bits):
        self.send_nowait(_Item(payload=bits))


class Sink(_Sink):
    layout: data.Layout

    async def get(self):
        return self.layout.from_bits(int((await self.recv()).payload))


class BlockBench(ClockedBench):
    """One block, beside a model whose memories all hold noise, so every byte is a guard byte."""

    #: Another Config must have the same bus.
    config = CONFIG

    def __init__(self, dut, stall=0):
        super().__init__(dut, stall=stall)
        self.bases = [self.rng.randint(DATA, MEMORY_BYTES - BUFFER_BYTES) for _ in range(SLOTS)]
        self.generator = Generator(self.rng, self.config, self.bases)
        self.model = Engine(self.config, Memory(MEMORY_BYTES))
        for array in (self.model.memory.array, self.model.accumulators):
            self._scramble(array)
        for array in self.model.scratchpads.values():
            self._scramble(array)
        #: The tokens given by each command that has finished, if `watch_finishes` was called.
        self.finishes = []

    def _scramble(self, array):
        array.flat = np.frombuffer(self.rng.randbytes(array.nbytes), array.dtype)

    def source(self, name):
        source = Source(_Bus.from_prefix(self.dut, name), self.dut.clk, self.dut.rst)
        # Blocks copy an idle stream's payload into registers, where the source's X would spread.
        source.bus.payload.value = 0
        self.add_stalls(source)
        return source

    def sink(self, name, layout):
        sink = Sink(_Bus.from_prefix(self.dut, name), self.dut.clk, self.dut.rst)
        sink.layout = layout
        self.add_stalls(sink)
        return sink

    def on_each_cycle(self, action):
        """Call `action` at each clock edge after reset. It sees the cycle that the edge ends."""

        async def loop():
            while True:
                await RisingEdge(self.dut.clk)
                if not self.dut.rst.value:
                    action()

        cocotb.start_soon(loop())

    def serve_scratchpad(self, port, contents):
        """Answer a scratchpad's read port from `contents`. Past the end it reads zeros."""
        enable, address, found = (self.dut[f"{port}_{n}"] for n in ("enable", "address", "data"))
        width, pipeline = len(found) // 8, collections.deque([0] * (READ_LATENCY - 1))
        found.value = 0

        def serve():
            start = int(address.value) if enable.value else len(contents)
            pipeline.append(to_bits(contents[start : start + width]))
            found.value = pipeline.popleft()

        self.on_each_cycle(serve)

    def watch_finishes(self):
        def watch():
            if (finish := read(self.dut.finish, FINISH)).valid:
                self.finishes.append(finish.signal)

        self.on_each_cycle(watch)

    def add_signals(self, commands):
        for command in commands:
            command.signal = ~command.UNIT & self.rng.getrandbits(3)
        return commands

    def run_model(self, commands):
        memory = self.model.memory
        memory.write(0, encode_bindings(self.bases) + encode(commands))
        return self.model.run(64, len(commands), 0, [Window(0, 2**20 - 1, True, True)])

    async def until(self, condition, cycles=20_000):
        """Wait for `condition()` to give something true, and return it."""
        for _ in range(cycles):
            await RisingEdge(self.dut.clk)
            if result := condition():
                return result
        raise TimeoutError(f"still waiting after {cycles} cycles")

    async def finished(self, commands):
        """Wait for the commands, and check that each gave its tokens once and that none faulted."""
        await self.until(lambda: len(self.finishes) >= len(commands))
        await ClockCycles(self.dut.clk, 20)
        assert self.finishes == [command.signal for command in commands]
        assert read_fault(self.dut.fault) is None

    async def first_fault(self):
        return await self.until(lambda: read_fault(self.dut.fault), cycles=2000)
