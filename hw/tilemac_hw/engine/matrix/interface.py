"""What passes between the parts of the matrix unit."""

from collections.abc import Callable
from typing import Any, Protocol

from amaranth import Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from .. import scratchpad
from ..records import PLAIN

#: A byte less its zero point: from -255 to 255, which covers int8 and uint8 alike.
OPERAND = signed(9)
PRODUCT = signed(17)
#: Cycles from a scratchpad address to operands at the array's edge.
OPERAND_LATENCY = scratchpad.READ_LATENCY + 1
#: The weight feeder says that a tile is `loaded`, and the activation feeder answers with `swap`.
HANDSHAKE = wiring.Signature({"loaded": Out(1), "swap": In(1)})


def sum_shape(terms: int) -> Any:
    """What holds the sum of so many products."""
    return signed(PRODUCT.width + ceil_log2(terms))


def sums_layout(config: Config) -> data.ArrayLayout:
    """Each column's sum for one vector: an integer, or the bits of a float32."""
    return data.ArrayLayout(signed(32) if config.bf16 else sum_shape(config.rows), config.cols)


def weights_layout(config: Config) -> data.ArrayLayout:
    """What one `shift` takes into each column: a weight, or with more formats a pair of them.

    In a sparse pair, each weight's place picks its activation out of four.
    """
    weights, places = data.ArrayLayout(OPERAND, 2), data.ArrayLayout(2 * config.sparse, 2)
    pair = data.StructLayout({"weights": weights, "places": places})
    return data.ArrayLayout(OPERAND if config.formats == PLAIN else pair, config.cols)


def wave_layout(
    activations: int, *, floats: bool = False, depthwise: bool = False
) -> data.StructLayout:
    """What passes from each column to the next. A mode of the array is one more field here.

    `shift` moves the column's next weights up a row, and takes in one more. `swap` puts the next
    weights to work, from these `activations` on. Both may come in the same cycle.
    """
    vector = data.ArrayLayout(OPERAND, activations)
    modes = {"floats": int(floats)} | ({"depthwise": 1} if depthwise else {})
    return data.StructLayout({"activations": vector, "shift": 1, "swap": 1} | modes)


def operands_signature(config: Config) -> wiring.Signature:
    """From the feeder to the array, in every cycle."""
    wave = wave_layout(config.activation_bytes, floats=config.bf16, depthwise=config.depthwise)
    return wiring.Signature({"wave": Out(wave), "weights": Out(weights_layout(config))})


def array_signature(config: Config) -> wiring.Signature:
    """The ports of any MAC array."""
    return wiring.Signature(
        {"operands": In(operands_signature(config)), "sums": Out(sums_layout(config))}
    )


class MacArray(Protocol):
    """A component with `array_signature`. It never stalls."""

    operands: Any
    sums: Any
    #: Cycles from a wave to its integer sums.
    latency: int


ArrayKind = Callable[[Config], MacArray]


def by_format(config: Config, record: Any, value: Callable[[Format], Any]) -> Any:
    """`value` of a record's `format`. A plain Config has one format, and builds no multiplexer."""
    chosen = value(Format.INT8)
    for other in config.formats[1:]:
        chosen = Mux(record.format == other, value(other), chosen)
    return chosen
