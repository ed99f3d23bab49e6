"""An SDRAM chip as device memory, shared between the accelerator and the host.

AXI4 read ---> Reader ---+
AXI4 write --> Writer ---+--> Arbiter --> Controller --> the chip's pins
the link ----> Host -----+
               Training -+--> Sweep --> the phase of the chip's clock
"""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...axi import memory_signature
from ..host_port import HOST_PORT
from .arbiter import Arbiter
from .chips import COLUMN_BITS, Timing
from .controller import Controller
from .interface import PHASE, PINS, Geometry
from .managers import Host, Reader, Writer
from .training import Training


class Sdram(wiring.Component):
    """The first `size` bytes of `chip`, on a clock of `mhz`. It moves two bytes a cycle in all.

    After a reset, accesses wait for about half a millisecond, until the chip is trained.
    """

    #: Whether the host may be kept waiting.
    stalls = True

    def __init__(self, *, chip: str, size: int, bus_bits: int, mhz: float) -> None:
        self.size, self.mhz, self.column_bits = size, mhz, COLUMN_BITS[chip]
        self._geometry, self._timing = Geometry(size, bus_bits, self.column_bits), Timing.at(mhz)
        managers = {"bus": In(memory_signature(bus_bits)), "host": In(HOST_PORT)}
        super().__init__(managers | {"pins": Out(PINS), "phase": Out(PHASE), "trained": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, timing = self._geometry, self._timing
        m.submodules.reader = reader = Reader(geometry)
        m.submodules.writer = writer = Writer(geometry)
        m.submodules.host = host = Host(geometry)
        m.submodules.training = training = Training(geometry, timing)
        m.submodules.arbiter = arbiter = Arbiter(geometry)
        m.submodules.controller = controller = Controller(geometry, timing)
        wiring.connect(m, wiring.flipped(self.bus.read), reader.bus)
        wiring.connect(m, wiring.flipped(self.bus.write), writer.bus)
        wiring.connect(m, wiring.flipped(self.host), host.host)
        wiring.connect(m, reader.port, arbiter.reader)
        wiring.connect(m, writer.port, arbiter.writer)
        wiring.connect(m, host.port, arbiter.host)
        wiring.connect(m, training.port, arbiter.training)
        wiring.connect(m, arbiter.o, controller.port)
        wiring.connect(m, controller.pins, wiring.flipped(self.pins))
        wiring.connect(m, training.phase, wiring.flipped(self.phase))
        m.d.comb += [arbiter.refresh.eq(training.refresh), arbiter.trained.eq(training.trained)]
        m.d.comb += [host.window.eq(training.window), self.trained.eq(training.trained)]
        return m
