"""The MAC array for the optional formats. It has the plain array's multipliers, and no more."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ....pipeline import delay
from ...accumulators import update_sum_shape
from ..array import OPERAND, PRODUCT, add_up, shift_and_swap, tree_latency, wave_layout
from . import fused_dot
from .operands import FLOAT, pair_layout


class FormatColumn(wiring.Component):
    """A `Column` whose weights shift in by pairs.

    With `sparse`, twice as many activations pass by, and each multiplier picks one of its pair's
    four. With `bf16`, each pair's first multiplier also feeds a fused dot product, and `sum` is
    that in any cycle when `floats` is set, `float_lag` cycles after the integer sum.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.latency = 2 + tree_latency(config.rows)
        self.float_lag = 1 + fused_dot.latency(config.rows // 2) - self.latency
        wave = wave_layout(config.activation_bytes)
        super().__init__(
            {
                "west": In(wave),
                "east": Out(wave),
                "pair": In(pair_layout(config)),
                "floats": In(1),
                "sum": Out(update_sum_shape(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, west = self._config, self.west

        def registers(name: str, shape: Any, count: int) -> list[Any]:
            return [Signal(shape, name=f"{name}_{n}", reset_less=True) for n in range(count)]

        pairs = registers("pair", pair_layout(config), config.rows // 2)
        next_pairs = registers("next_pair", pair_layout(config), config.rows // 2)
        shift_and_swap(m, west, self.pair, next_pairs, pairs)

        activations = passing = registers("activation", OPERAND, config.activation_bytes)
        m.d.sync += [register.eq(west.activations[n]) for n, register in enumerate(passing)]
        if config.sparse:
            activations = registers("chosen", OPERAND, config.rows)
            for row, chosen in enumerate(activations):
                pair, half = divmod(row, 2)
                place = Mux(west.swap, next_pairs[pair].places[half], pairs[pair].places[half])
                four = [west.activations[4 * pair + n] for n in range(4)]
                low, high = Mux(place[0], four[1], four[0]), Mux(place[0], four[3], four[2])
                m.d.sync += chosen.eq(Mux(place[1], high, low))

        products = registers("product", PRODUCT, config.rows)
        for row, product in enumerate(products):
            m.d.sync += product.eq(activations[row] * pairs[row // 2].weights[row % 2])
        m.d.comb += [
            self.east.activations.eq(Cat(passing)),
            self.east.shift.eq(delay(m, west.shift, 1, name="shift")),
            self.east.swap.eq(delay(m, west.swap, 1, name="swap")),
            self.sum.eq(add_up(m, products, name="partial")),
        ]
        if config.bf16:
            operands = [
                (FLOAT(Cat(activations[2 * n : 2 * n + 2])), FLOAT(pair.weights.as_value()))
                for n, pair in enumerate(pairs)
            ]
            float_sum = fused_dot.fused_dot(m, operands, products[::2])
            with m.If(self.floats):
                m.d.comb += self.sum.eq(float_sum)
        return m


class FormatArray(wiring.Component):
    """A `MacArray` of such columns. `floats` comes with the wave whose sums are to be floats."""

    def __init__(self, config: Config) -> None:
        self._columns = [FormatColumn(config) for _ in range(config.cols)]
        #: Cycles from a wave to its integer sums, and how many more its float sums take.
        self.latency = config.cols - 1 + self._columns[0].latency
        self.float_lag = self._columns[0].float_lag
        super().__init__(
            {
                "wave": In(wave_layout(config.activation_bytes)),
                "floats": In(1),
                "weights": In(data.ArrayLayout(pair_layout(config), config.cols)),
                "sums": Out(data.ArrayLayout(update_sum_shape(config), config.cols)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wave, lag = self.wave, self._columns[0].latency + self.float_lag
        floats = delay(m, self.floats, lag - 1, name="floats", reset=True)
        for n, column in enumerate(self._columns):
            m.submodules[f"column_{n}"] = column
            to_go = len(self._columns) - 1 - n
            floats = delay(m, floats, 1, name=f"floats_at_{n}", reset=True)
            m.d.comb += [
                column.west.eq(wave),
                column.floats.eq(floats),
                column.pair.eq(delay(m, self.weights[n], n, name=f"pair_{n}")),
                self.sums[n].eq(delay(m, column.sum, to_go, name=f"sum_{n}")),
            ]
            wave = column.east
        return m
