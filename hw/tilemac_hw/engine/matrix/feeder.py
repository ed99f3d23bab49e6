"""The feeder: it turns commands into the array's operands, and says where their sums go."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from tilemac_spec.config import Config

from ...pipeline import fork
from ..interface import FAULT
from ..records import PLAIN, Reach, passed_on, record_fault
from .activations import ActivationFeeder
from .formats.weights import PairReader
from .interface import operands_signature
from .tiles import TileWalker
from .weights import RowReader, WeightFeeder


class Feeder(wiring.Component):
    """Hands each tile to two feeders, so that its weights load while the tile before is at work.

    The weight feeder says `loaded` one row early, and the activation feeder's path is one cycle
    longer to match. So the handshake is made of registers, and yet a tile follows a tile after
    exactly one cycle for each row. `operands` come OPERAND_LATENCY after their `destination`.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        reader = RowReader if config.formats == PLAIN else PairReader
        self._tiles = TileWalker(config, reach)
        self._weights = WeightFeeder(config, reader(config, reach))
        self._activations = ActivationFeeder(config, reach)
        super().__init__(
            {
                "order": self._tiles.signature.members["order"],
                "weights": self._weights.signature.members["read"],
                "activations": self._activations.signature.members["read"],
                "destination": self._activations.signature.members["destination"],
                "operands": Out(operands_signature(config)),
                "busy": Out(1),
                "held": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.tiles = tiles = self._tiles
        m.submodules.weight_feeder = weights = self._weights
        m.submodules.activation_feeder = activations = self._activations
        wiring.connect(m, wiring.flipped(self.order), tiles.order)
        wiring.connect(m, weights.read, wiring.flipped(self.weights))
        wiring.connect(m, activations.read, wiring.flipped(self.activations))
        wiring.connect(m, weights.handshake, activations.handshake)
        fork(m, tiles.tile, weights.tile, activations.tile)
        record_fault(m, self.fault, passed_on(weights.fault), passed_on(activations.fault))

        for name, _ in self.operands.wave.shape():
            source = weights.shift if name == "shift" else activations.wave[name]
            m.d.comb += self.operands.wave[name].eq(source)
        m.d.comb += [
            weights.tile.p.eq(tiles.tile.p),
            activations.tile.p.eq(tiles.tile.p),
            self.operands.weights.eq(weights.weights),
            self.destination.eq(activations.destination),
            self.busy.eq(activations.sent),
            self.held.eq(activations.held),
        ]
        return m
