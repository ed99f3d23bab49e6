"""The designs that the benches drive: each block alone, as Verilog of its own."""

import dataclasses
import functools
from pathlib import Path

from amaranth import Const, Module
from amaranth.lib import wiring

from tests.benches import custom_units
from tilemac_hw import export
from tilemac_hw.engine.decode import Decoder
from tilemac_hw.engine.engine import Engine
from tilemac_hw.engine.fetch import Fetcher
from tilemac_hw.engine.load import LoadUnit
from tilemac_hw.engine.matrix.unit import MatrixUnit
from tilemac_hw.engine.ports import ReadPort, WritePort
from tilemac_hw.engine.store import StoreUnit
from tilemac_spec.config import PRESETS, Config

#: No side equals another or divides the bus, so a block cannot take one for another and pass.
CONFIG = Config(
    rows=3,
    cols=5,
    bus_bits=64,
    activation_kib=1,
    weight_kib=3,
    parameter_kib=2,
    accumulator_rows=30,
)
#: A row of accumulators takes three steps, and a step of words two reads or writes.
VECTOR_CONFIG = dataclasses.replace(
    CONFIG, cols=12, accumulator_rows=64, units=(custom_units.SQUARE, custom_units.COUNTDOWN)
)
#: The same steps and accumulator rows, for the float lanes.
FLOAT_CONFIG = dataclasses.replace(VECTOR_CONFIG, units=(), float_lanes=True)
TINY = PRESETS["tiny"]


class FrontEnd(wiring.Component):
    """The fetcher feeding the decoder."""

    def __init__(self, config):
        self._blocks = {"fetcher": Fetcher(config), "decoder": Decoder(config)}
        members = {}
        for block in self._blocks.values():
            members |= block.signature.members
        del members["record"]
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        for name, block in self._blocks.items():
            m.submodules[name] = block
            for path, member, inner in block.signature.flatten(block):
                if path[0] != "record" and not isinstance(inner, Const):
                    outer = functools.reduce(getattr, path, self)
                    m.d.comb += inner.eq(outer) if member.flow is wiring.In else outer.eq(inner)
        wiring.connect(m, self._blocks["fetcher"].record, self._blocks["decoder"].record)
        return m


def with_custom_units(config):
    return StoreUnit(config, units=[custom_units.Square(), custom_units.Countdown()])


BLOCKS = {
    "front_end": (FrontEnd, CONFIG),
    "load_unit": (LoadUnit, CONFIG),
    "matrix_unit": (MatrixUnit, CONFIG),
    "store_unit": (StoreUnit, CONFIG),
    "vector_unit": (with_custom_units, VECTOR_CONFIG),
    "float_unit": (StoreUnit, FLOAT_CONFIG),
    "read_port": (ReadPort, CONFIG),
    "write_port": (WritePort, CONFIG),
    "engine": (Engine, TINY),
}


def build(config, *, source_hash, name):
    """The factory that `export` calls."""
    return BLOCKS[name][0](config)


def verilog(name):
    """The Verilog file of one of BLOCKS."""
    sources = Path(__file__), Path(custom_units.__file__)
    top = export.Top(BLOCKS[name][1], name, f"{__name__}:build", {"name": name}, sources)
    return export.verilog(top)
