"""A column for the optional formats. It has a plain column's multipliers, and no more."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ....pipeline import delay
from ..array import double_buffer, reduce_tree, registers, tree_latency
from ..depthwise import delay_line
from ..interface import OPERAND, PRODUCT, operands_signature, sums_layout, weights_layout
from . import fused_dot
from .operands import FLOAT


def float_lag(config: Config) -> int:
    """How many cycles more than an integer sum a float sum takes."""
    return fused_dot.latency(config.rows // 2) - 1 - tree_latency(config.rows)


class FormatColumn(wiring.Component):
    """A `Column` whose weights shift in by pairs.

    With `sparse`, twice as many activations pass by, and each multiplier picks one of its pair's
    four. With `bf16`, each pair's first multiplier also feeds a fused dot product, and `sum` is
    that for a wave of `floats`, `float_lag` cycles after an integer sum would come.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.latency = 2 + tree_latency(config.rows)
        wave = operands_signature(config).members["wave"].shape
        weight, total = weights_layout(config).elem_shape, sums_layout(config).elem_shape
        super().__init__(
            {"west": In(wave), "east": Out(wave), "weight": In(weight), "sum": Out(total)}
            | ({"channel": In(OPERAND)} if config.depthwise else {})
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, west = self._config, self.west
        pairs, next_pairs = double_buffer(m, west, self.weight, config.rows // 2, "pair")

        activations = passing = registers("activation", OPERAND, config.activation_bytes)
        entering = list(west.activations)
        if config.sparse:
            m.d.sync += [register.eq(west.activations[n]) for n, register in enumerate(passing)]
            activations, entering = registers("chosen", OPERAND, config.rows), []
            for row in range(config.rows):
                pair, half = divmod(row, 2)
                place = Mux(west.swap, next_pairs[pair].places[half], pairs[pair].places[half])
                four = [west.activations[4 * pair + n] for n in range(4)]
                low, high = Mux(place[0], four[1], four[0]), Mux(place[0], four[3], four[2])
                entering.append(Mux(place[1], high, low))
        if config.depthwise:
            entering = delay_line(m, self, activations, entering)
        m.d.sync += [held.eq(value) for held, value in zip(activations, entering, strict=True)]

        products = registers("product", PRODUCT, config.rows)
        for row, product in enumerate(products):
            m.d.sync += product.eq(activations[row] * pairs[row // 2].weights[row % 2])
        m.d.comb += [
            self.east.activations.eq(Cat(passing)),
            self.east.shift.eq(delay(m, west.shift, 1, name="shift")),
            self.east.swap.eq(delay(m, west.swap, 1, name="swap")),
        ]
        total = reduce_tree(m, products, name="partial")
        if config.bf16:
            operands = [
                (FLOAT(Cat(activations[2 * n : 2 * n + 2])), FLOAT(pair.weights.as_value()))
                for n, pair in enumerate(pairs)
            ]
            m.d.comb += self.east.floats.eq(delay(m, west.floats, 1, name="floats", reset=True))
            lag = self.latency + float_lag(config) - 1
            due = delay(m, self.east.floats, lag, name="floats_due", reset=True)
            total = Mux(due, fused_dot.fused_dot(m, operands, products[::2]).as_signed(), total)
        m.d.comb += self.sum.eq(total)
        return m
