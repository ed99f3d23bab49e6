"""The pads between the SDRAM's controller and the chip."""

from typing import Any

from amaranth import Instance, Module
from amaranth.lib import io, wiring
from amaranth.lib.wiring import In

from ..soc.sdram.interface import PHASE, PINS
from .clocks import MovableClock

#: Each output, by its name in a platform's `SDRAMResource`, which inverts those that need it.
_OUTPUTS = {"ras": "ras", "cas": "cas", "we": "we", "ba": "bank", "a": "address", "dqm": "mask"}
#: A board may have tied these off. They keep the chip deaf while the FPGA starts.
_ENABLES = ("clk_en", "cs")


class SdramPads(wiring.Component):
    """Every line has a register in its pad, so its timing is the same in every layout.

    The chip's clock leaves through a pad's register too, and so takes as long as the others.
    """

    pins: In(PINS)
    phase: In(PHASE)

    def __init__(self, clock: MovableClock) -> None:
        self._clock = clock
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if ("sdram", 0) not in platform.resources:
            raise ValueError("the board names an SDRAM, but its platform has no sdram resource")
        chip, pins = platform.request("sdram", 0, dir="-"), self.pins

        def pad(name: str, direction: str, width: int) -> Any:
            if (found := len(getattr(chip, name, ()))) != width:
                raise ValueError(f"the sdram resource needs {width} pins for {name}, not {found}")
            m.submodules[name] = buffer = io.FFBuffer(direction, getattr(chip, name))
            return buffer

        outputs = _OUTPUTS | {name: "enable" for name in _ENABLES if hasattr(chip, name)}
        for name, ours in outputs.items():
            m.d.comb += pad(name, "o", len(getattr(pins, ours))).o.eq(getattr(pins, ours))
        data = pad("dq", "io", len(pins.written))
        m.d.comb += [data.o.eq(pins.written), data.oe.eq(pins.drive), pins.read.eq(data.i)]

        # A DDRBuffer would add registers for an enable, and so a clock for timing to judge.
        m.submodules.clk = clock = io.Buffer("o", chip.clk)
        m.submodules.forward = Instance(
            "ODDRX1F", i_SCLK=self._clock.clock, i_RST=0, i_D0=1, i_D1=0, o_Q=clock.o
        )
        m.d.comb += [self._clock.step.eq(self.phase.step), self.phase.steps.eq(self._clock.steps)]
        return m
