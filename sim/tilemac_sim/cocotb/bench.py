"""Clock, reset and bus models for the accelerator's ports, with seeded random stalls."""

import logging
import random
from collections.abc import Iterator
from typing import Any, ClassVar

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb.utils import get_sim_time
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from ..model.memory import Memory

PERIOD_NS = 10


class ClockedBench:
    """Drives `clk` and `rst`. Each channel given to `add_stalls` pauses in `stall` of its cycles.

    Its random numbers come from cocotb's seed, so the seed in the log repeats a run.
    """

    def __init__(self, dut: Any, *, stall: float = 0) -> None:
        if not 0 <= stall < 1:
            raise ValueError(f"stall must be at least 0 and below 1, not {stall}")
        self.dut, self.stall = dut, stall
        self.rng = random.Random(random.getrandbits(64))
        # The bus models log every burst. cocotb puts an underscore on a handle's public members.
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)  # noqa: SLF001
        dut.rst.value = 1
        Clock(dut.clk, PERIOD_NS, "ns").start(start_high=False)

    @property
    def cycle(self) -> int:
        """Cycles since the simulation began."""
        return int(get_sim_time("ns")) // PERIOD_NS

    async def reset(self) -> None:
        """Reset the design and the bus models."""
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 3)
        self.dut.rst.value = 0

    def add_stalls(self, *models: Any) -> None:
        """Stall each stream, or each AXI channel of each half of a cocotbext-axi model."""
        for model in models if self.stall else ():
            channels = [value for name, value in vars(model).items() if name.endswith("_channel")]
            for channel in channels or [model]:
                channel.set_pause_generator(self._pauses(random.Random(self.rng.getrandbits(64))))

    def _pauses(self, rng: random.Random) -> Iterator[bool]:
        """Runs of pauses, some long enough to fill a queue, and runs of none."""
        while True:
            length = rng.choice((1, 1, 1, 1, 1, 2, 2, 3, 5, 24))
            yield from [rng.random() < self.stall] * length


class MemoryTarget:
    """A Memory as cocotbext-axi's subordinates want it. Outside it they answer with SLVERR."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    async def read(self, address: int, length: int) -> bytes:
        return self._memory.read(address, length)

    async def write(self, address: int, data: bytes) -> None:
        self._memory.write(address, data)


class Bench(ClockedBench):
    """For the module `tilemac`: a manager on its register port, and `memory` on its memory port."""

    #: The bench that `tilemac.open("cocotb")` attaches to.
    latest: ClassVar["Bench | None"] = None

    def __init__(self, dut: Any, *, stall: float = 0, memory_bytes: int = 1 << 24) -> None:
        super().__init__(dut, stall=stall)
        self.memory = Memory(memory_bytes)
        self.registers = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
        target = MemoryTarget(self.memory)
        self.bus = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=target)
        for model in (self.registers, self.bus):
            self.add_stalls(model.read_if, model.write_if)
        Bench.latest = self
