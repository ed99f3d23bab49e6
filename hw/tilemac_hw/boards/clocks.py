"""From a board's oscillator to the main clock, and to half of it for the control core."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth import Const, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

_TOLERANCE_MHZ = 0.001
#: How long before the main clock's edge an SDRAM's starts out. That is the middle of the phases
#: that work, if a signal takes 4.5 ns out through one pad and in through another.
SDRAM_LEAD_NS = 4.0


class Setting(NamedTuple):
    """One legal way to set a PLL: what it gives, and its primitive's parameters."""

    mhz: float
    parameters: dict[str, int]


class MovableClock(NamedTuple):
    """A clock at the main one's rate. Each pulse of `step` delays it by 1 / `steps` of a cycle."""

    clock: Signal
    step: Signal
    steps: int


class Clocks(wiring.Component):
    """For a part whose PLL is not known: the oscillator itself, and a flip-flop's half of it."""

    oscillator: In(1)
    main: Out(1)
    half: Out(1)
    locked: Out(1)

    def __init__(self, oscillator_mhz: float, mhz: float) -> None:
        self._oscillator_mhz, self._mhz = oscillator_mhz, mhz
        settings = list(self._settings())
        nearest = min(settings, key=lambda setting: round(abs(setting.mhz - mhz), 6))
        if abs(nearest.mhz - mhz) > _TOLERANCE_MHZ:
            rates = sorted({round(setting.mhz, 3) for setting in settings})
            around = [r for r in rates if r < mhz][-1:] + [r for r in rates if r > mhz][:1]
            raise ValueError(
                f"this board cannot make {mhz:g} MHz from its {oscillator_mhz:g} MHz oscillator; "
                f"it can make {' or '.join(f'{rate:g}' for rate in around)} MHz"
            )
        self._parameters: dict[str, Any] = {f"p_{k}": v for k, v in nearest.parameters.items()}
        super().__init__()

    def _settings(self) -> Iterator[Setting]:
        """Every legal setting, the best for each frequency first."""
        yield Setting(self._oscillator_mhz, {})

    def add_sdram_clock(self) -> MovableClock:
        """One more output, for a board that uses its SDRAM."""
        raise ValueError("only an ECP5 can use SDRAM, since its PLL must sweep the chip's clock")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        half = Signal(reset_less=True)
        m.d.sync += half.eq(~half)
        platform.add_clock_constraint(half, self._oscillator_mhz * 1e6 / 2)
        m.d.comb += [self.main.eq(self.oscillator), self.half.eq(half), self.locked.eq(1)]
        return m


class Ecp5Clocks(Clocks):
    """An EHXPLLL. Its first output does nothing but feed back, so the others can be any fraction.

    The phase detector needs 10 MHz or more, or the lock output never rises. The VCO runs from 400
    to 800 MHz.
    """

    def _settings(self) -> Iterator[Setting]:
        for input_divisor in range(1, int(self._oscillator_mhz // 10) + 1):
            detector = self._oscillator_mhz / input_divisor
            multiples = [n for n in range(1, 129) if 400 <= detector * n <= 800]
            for multiple in sorted(multiples, key=lambda n: abs(detector * n - 600)):
                for divisor in range(2, 65):
                    divisors = {"CLKOP": multiple, "CLKOS": divisor, "CLKOS2": 2 * divisor}
                    parameters = {"CLKI_DIV": input_divisor, "CLKFB_DIV": 1}
                    for output, value in divisors.items():
                        parameters |= {f"{output}_DIV": value, f"{output}_CPHASE": value - 1}
                    yield Setting(detector * multiple / divisor, parameters)

    def add_sdram_clock(self) -> MovableClock:
        """It is CLKOS3, which moves by an eighth of the VCO's period as PHASESTEP falls.

        It is only ever delayed: a step the other way can make a glitch.
        """
        divisor = self._parameters["p_CLKOS_DIV"]
        movable = MovableClock(Signal(name="sdram_clock"), Signal(name="step"), 8 * divisor)
        coarse, fine = divmod(round(movable.steps * (1 - SDRAM_LEAD_NS * self._mhz / 1000)), 8)
        self._parameters |= {
            "p_DPHASE_SOURCE": "ENABLED",
            "p_CLKOS3_ENABLE": "ENABLED",
            "p_CLKOS3_DIV": divisor,
            "p_CLKOS3_CPHASE": divisor - 1 + coarse,
            "p_CLKOS3_FPHASE": fine,
            **{f"i_{pin}": Const(0) for pin in ("PHASESEL0", "PHASEDIR", "PHASELOADREG")},
            "i_PHASESEL1": Const(1),
            "i_PHASESTEP": movable.step,
            "o_CLKOS3": movable.clock,
        }
        return movable

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        feedback = Signal()
        unused = ["RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP"]
        tied = {f"i_{pin}": Const(0) for pin in unused}
        tied |= {f"i_{pin}": Const(1) for pin in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")}
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_FEEDBK_PATH="CLKOP",
            **{f"p_{output}_ENABLE": "ENABLED" for output in ("CLKOP", "CLKOS", "CLKOS2")},
            **tied | self._parameters,
            i_CLKI=self.oscillator,
            i_CLKFB=feedback,
            o_CLKOP=feedback,
            o_CLKOS=self.main,
            o_CLKOS2=self.half,
            o_LOCK=self.locked,
        )
        return m


class GowinClocks(Clocks):
    """An rPLL, or the PLLVR that a GW1NS has in its place. Its phase detector needs 3 MHz.

    The VCO runs from 500 to 1250 MHz on a GW2A, and from 400 to 1000 MHz or more on a GW1N, so it
    stays where both agree.
    """

    def __init__(self, oscillator_mhz: float, mhz: float, *, device: str) -> None:
        self._device = device
        super().__init__(oscillator_mhz, mhz)

    def _settings(self) -> Iterator[Setting]:
        for divisor in range(1, min(64, int(self._oscillator_mhz // 3)) + 1):
            for multiple in range(1, 65):
                mhz = self._oscillator_mhz * multiple / divisor
                for vco_ratio in (2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128):
                    if 500 <= mhz * vco_ratio <= 1000:
                        selects = {"IDIV_SEL": divisor - 1, "FBDIV_SEL": multiple - 1}
                        yield Setting(mhz, selects | {"ODIV_SEL": vco_ratio})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        unused = {"RESET": 1, "RESET_P": 1, "CLKFB": 1, "FBDSEL": 6, "IDSEL": 6, "ODSEL": 6}
        unused |= {"PSDA": 4, "DUTYDA": 4, "FDLY": 4}
        regulated = self._device.startswith("GW1NS")
        m.submodules.pll = Instance(
            "PLLVR" if regulated else "rPLL",
            **({"i_VREN": Const(1)} if regulated else {}),
            p_DEVICE=self._device,
            p_FCLKIN=f"{self._oscillator_mhz:g}",
            p_CLKFB_SEL="internal",
            p_DYN_SDIV_SEL=2,
            **self._parameters,
            **{f"i_{pin}": Const(0, width) for pin, width in unused.items()},
            i_CLKIN=self.oscillator,
            o_CLKOUT=self.main,
            o_CLKOUTD=self.half,
            o_LOCK=self.locked,
        )
        return m
