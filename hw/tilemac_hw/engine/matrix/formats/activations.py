"""The reader that sends a pass of activations, in any format, through the array."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from ....pipeline import delay
from ... import scratchpad
from ...accumulators import FLOAT_UPDATE_LATENCY, UPDATE_LATENCY
from ...records import Reach
from ..array import OPERAND
from ..feeders import ActivationFeeder
from .operands import by_format, unpack_float


def _within(m: Module, event: Any, cycles: int, *, name: str) -> Any:
    """Whether `event` came in any of the last `cycles`."""
    left = Signal(cycles, name=name)
    m.d.sync += left.eq(Mux(event, -1, left[1:]))
    return left[0]


class FormatFeeder(ActivationFeeder):
    """Bytes past a vector's `length` go in as zeros, since a weight of zero cannot cancel a NaN.

    Float sums leave the array `float_lag` cycles later than integer ones would. `floats` comes with
    `destination`, and marks a vector of them.
    """

    def __init__(self, config: Config, reach: Reach, *, float_lag: int) -> None:
        self._float_lag = float_lag
        self.floats = Signal()
        super().__init__(config, reach, format=2, length=config.activation_bytes.bit_length())

    def _vector(self, m: Module, zero: Any) -> Any:
        config, carry, latency = self._config, self._points.step.p.carry, scratchpad.READ_LATENCY
        format = delay(m, carry.format, 1 + latency, name="format")
        zero = delay(m, zero, latency, name="zero")
        length = delay(m, Mux(self.sent, carry.length, 0), latency, name="length")
        used = delay(m, Cat(length > n for n in range(config.activation_bytes)), 1, name="used")
        found = [self.read.data.word_select(n, 8) for n in range(config.activation_bytes)]

        operands = [
            Mux(inside, byte.as_signed() - zero, 0)[: OPERAND.width]
            for byte, inside in zip(found, used, strict=True)
        ]
        pairs = []
        for n in range(0, config.rows, 2):
            pair = Cat(operands[n : n + 2])
            if config.bf16:
                value = Mux(used[n], unpack_float(Cat(found[n : n + 2])), 0)
                pair = Mux(format == Format.BF16, value, pair)
            if config.sparse:
                # A dense pair takes the first two of the four places that its weights can pick.
                four = Cat(operands[2 * n : 2 * n + 4])
                pair = Cat(Mux(format == Format.SPARSE, four[: len(pair)], pair), four[len(pair) :])
            pairs.append(delay(m, pair, 1, name=f"operands_{n}"))
        return Cat(pairs)

    def _highest_address(self, m: Module) -> Any:
        config = self._config
        format = delay(m, self._points.step.p.carry.format, 1, name="checked_format")
        size = Scratchpad.ACTIVATION.size(config)
        return by_format(config, format, lambda f: Const(size - f.vector_bytes(config.rows)))

    def _unsettled(self, m: Module) -> Any:
        """Passes start far enough apart that only the one just before can be in the way.

        An integer pass also waits for all float sums to land, since it would overtake them.
        """

        def too_soon(latency: int, spacing: int) -> Any:
            return self._overlaps(m, latency) | _within(m, self.swap, spacing - 1, name="started")

        integers = too_soon(UPDATE_LATENCY, 3)
        if not self._config.bf16:
            return integers
        is_float = self._points.step.p.carry.format == Format.BF16
        m.d.sync += self.floats.eq(self.sent & is_float)
        landing = self._float_lag + FLOAT_UPDATE_LATENCY - 1
        integers |= _within(m, self.sent & is_float, landing, name="landing")
        return Mux(is_float, too_soon(FLOAT_UPDATE_LATENCY, FLOAT_UPDATE_LATENCY), integers)
