"""Gets custom units into a design that another process elaborates.

That process has no access to the user's functions. So each unit is turned into a netlist here, and
the design has only an instance of it by name.
"""

import dataclasses
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amaranth import ClockSignal, Instance, Module, ResetSignal
from amaranth.lib import wiring

from tilemac_spec.config import Config
from tilemac_spec.custom import UnitSpec

from ..convert import flat_ports, to_rtlil
from ..engine.vector.socket import unit_signature
from ..yosys import rewrite
from .unit import find_unit

if TYPE_CHECKING:
    from ..export import Top


def plug_in(top: "Top") -> "Top":
    """`top` with the units that its Config describes. Its factory must take `units`."""
    netlists = [to_rtlil(find_unit(s).component(), _module(top.name, s)) for s in top.config.units]
    return dataclasses.replace(
        top,
        factory=f"{__name__}:with_instances",
        arguments={"factory": top.factory, "top": top.name, **top.arguments},
        sources=(*top.sources, Path(__file__)),
        libraries=tuple(rewrite(r"^attribute \\top 1\n", "", text, 1) for text in netlists),
    )


def with_instances(config: Config, *, factory: str, top: str, **arguments: Any) -> Any:
    """What the other process calls."""
    units = [_Instance(_module(top, spec), spec) for spec in config.units]
    return pkgutil.resolve_name(factory)(config, units=units, **arguments)


def _module(top: str, spec: UnitSpec) -> str:
    return f"{top}_unit_{spec.name}"


class _Instance(wiring.Component):
    def __init__(self, module: str, spec: UnitSpec) -> None:
        self._module = module
        super().__init__(unit_signature(spec))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports = {
            f"{'i' if flow == wiring.In else 'o'}_{name}": v for name, flow, v in flat_ports(self)
        }
        m.submodules.unit = Instance(
            self._module, i_clk=ClockSignal(), i_rst=ResetSignal(), **ports
        )
        return m
