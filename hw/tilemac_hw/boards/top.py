"""The top of an FPGA: pins, clocks and resets around the system or a bring-up design."""

from typing import Any

from amaranth import ClockDomain, Elaboratable, Module, Signal
from amaranth.lib import cdc, io, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import Queue
from ..soc import uart
from . import ethernet
from .board import Board
from .clocks import Clocks
from .lights import request_lights
from .sdram_pads import SdramPads
from .stamp import Stamp


class BringUp(wiring.Component):
    """A test of a board's clocks, LEDs and UART: it blinks, and echoes each byte.

    The heartbeat is counted on the core's clock. The echo runs on the main one, once that count
    has started, so it shows both clocks even on a board with no LED. Each byte toggles `busy`.
    """

    rx: In(1, init=1)
    tx: Out(1, init=1)
    heartbeat: Out(1)
    busy: Out(1)
    fault: Out(1)

    def __init__(self, board: Board) -> None:
        self._board = board
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = uart.Receiver(self._board.divisor)
        m.submodules.transmitter = transmitter = uart.Transmitter(self._board.divisor)
        m.submodules.queue = queue = Queue(8, depth=16)
        wiring.connect(m, queue.o, transmitter.i)

        # The top bit turns over about twice a second.
        beats = Signal(int(self._board.clock_mhz * 1e6 / 2).bit_length())
        started = Signal()
        m.d.core += [beats.eq(beats + 1), started.eq(started | beats[1])]
        with m.If(receiver.o.valid):
            m.d.sync += self.busy.eq(~self.busy)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            queue.i.valid.eq(receiver.o.valid & started),
            queue.i.payload.eq(receiver.o.payload),
            self.tx.eq(transmitter.tx),
            self.heartbeat.eq(beats[-1]),
        ]
        return m


class BoardTop(Elaboratable):
    """Joins `design`, which has the ports of `BringUp`, to a platform's pins.

    Each domain stays in reset until the PLL has locked. `stamp` is one that the design reads.
    """

    def __init__(
        self, board: Board, design: Any, clocks: Clocks, stamp: Stamp | None = None
    ) -> None:
        self._board, self._design, self._clocks, self._stamp = board, design, clocks, stamp

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.design = design = self._design
        m.submodules.clocks = clocks = self._clocks
        if self._stamp is not None:
            m.submodules.stamp = self._stamp

        def pin(name: str, direction: str, port: Any) -> Any:
            m.submodules[f"{name}_pin"] = buffer = io.Buffer(direction, port)
            return buffer

        oscillator = platform.request(platform.default_clk, dir="-")
        m.d.comb += clocks.oscillator.eq(pin("oscillator", "i", oscillator).i)
        for name, clock in [("sync", clocks.main), ("core", clocks.half)]:
            m.domains += (domain := ClockDomain(name))
            m.d.comb += domain.clk.eq(clock)
            m.submodules[f"{name}_reset"] = cdc.ResetSynchronizer(~clocks.locked, domain=name)

        serial = platform.request("uart", 0, dir="-")
        m.d.comb += design.rx.eq(pin("rx", "i", serial.rx).i)
        m.d.comb += pin("tx", "o", serial.tx).o.eq(design.tx)

        if self._board.sdram and not isinstance(design, BringUp):
            m.submodules.sdram_pads = pads = SdramPads(clocks.add_sdram_clock())
            wiring.connect(m, design.memory.pins, pads.pins)
            wiring.connect(m, design.memory.phase, pads.phase)
        if self._board.ethernet and "ethernet" in design.signature.members:
            ethernet.attach(m, platform, self._board.ethernet, design.ethernet, self._stamp)

        requested: dict[str, Any] = {}
        for held in self._board.hold_high:
            resource, _, subsignal = held.partition(".")
            if resource not in requested:
                requested[resource] = platform.request(resource, 0, dir="-")
            port = getattr(requested[resource], subsignal) if subsignal else requested[resource]
            m.d.comb += pin(held.replace(".", "_"), "o", port).o.eq(-1)

        for name, led in request_lights(platform).items():
            m.d.comb += pin(name, "o", led).o.eq(getattr(design, name))
        return m
