"""From any Amaranth component to RTLIL and Verilog, with the port names that bus models expect."""

import copy
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from amaranth.back import rtlil
from amaranth.hdl import ClockDomain, Fragment, MemoryInstance, Signal, Value
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

from . import yosys

_EMPTY_INIT = (
    r"^ *cell \$meminit_v2 \S+\n(?: +parameter .*\n| +connect \\(?:ADDR|EN) .*\n"
    r"| +connect \\DATA \{ *\}\n)+ *end\n"
)


def to_verilog(component: wiring.Component, name: str) -> str:
    """One self-contained file whose top module is `name`. The same design gives the same bytes."""
    with tempfile.TemporaryDirectory() as folder:
        netlist = Path(folder, f"{name}.il")
        netlist.write_text(to_rtlil(component, name), encoding="utf-8")
        return yosys.verilog(netlist)


def to_rtlil(component: wiring.Component, name: str, inputs: Iterable[Signal] = ()) -> str:
    """Yosys's own format. A memory that starts as zeros is left with no initial value.

    Spelt out, those zeros would be one Verilog statement for each word of each scratchpad.
    `inputs` become ports too, beside the component's own.
    """
    ports = top_ports(component, inputs)
    fragment = Fragment.get(component, platform=None)
    blank = drop_zero_contents(fragment)
    netlist = rtlil.convert(
        fragment, name, ports=ports, emit_src=False, missing_domain=only_sync(fragment)
    )
    return yosys.rewrite(_EMPTY_INIT, "", netlist, blank)


def only_sync(fragment: Fragment) -> Callable[[str], ClockDomain]:
    """Amaranth's `missing_domain`. Its own gives a misspelt domain a clock that nothing drives."""

    def create(name: str) -> ClockDomain:
        if name != "sync":
            error = SyntaxError(f"the design has no clock domain named {name!r}")
            error.filename, error.lineno = next(_uses(fragment, name), (None, None))
            raise error
        return ClockDomain(name)

    return create


def _uses(fragment: Fragment, domain: str) -> Iterator[tuple[str, int]]:
    """The file and line of each statement in a domain."""
    yield from (statement.src_loc for statement in fragment.statements.get(domain, ()))
    for child, _name, _source in fragment.subfragments:
        yield from _uses(child, domain)


def top_ports(
    component: wiring.Component, inputs: Iterable[Signal] = ()
) -> dict[str, tuple[Value, PortDirection]]:
    """The component's ports and `inputs`, as Amaranth's back ends take them."""
    ports: dict[str, tuple[Value, PortDirection]] = {}
    for port, flow, value in flat_ports(component):
        if port in ports:
            raise ValueError(f"two ports of {type(component).__name__} flatten to {port!r}")
        ports[port] = value, PortDirection.Input if flow == wiring.In else PortDirection.Output
    return ports | {signal.name: (signal, PortDirection.Input) for signal in inputs}


def flat_ports(component: wiring.Component) -> Iterator[tuple[str, wiring.Flow, Value]]:
    """Each port's name in Verilog, direction and signal. `clk` and `rst` come on top of these.

    A path is joined with single underscores. AXI's own names already tell its read half from its
    write half, so `m_axi.read.araddr` becomes `m_axi_araddr`.
    """
    members = list(component.signature.flatten(component))
    halves = {path[:-1] for path, _, _ in members if path[-1] in ("arvalid", "awvalid")}
    for path, member, value in members:
        if len(path) > 2 and path[:-1] in halves and path[-2] in ("read", "write"):
            path = (*path[:-2], path[-1])
        # The `ready` of a stream that is always ready is a constant, and needs no port.
        if isinstance(signal := Value.cast(value), Signal) and len(signal):
            yield "_".join(map(str, path)), member.flow, signal


def drop_zero_contents(fragment: Fragment) -> int:
    """Leave blank each memory that starts as zeros, and return how many there are."""
    # Amaranth has no public way to do this, and takes seconds to write out the zeros.
    if isinstance(fragment, MemoryInstance) and not any(fragment._data.init._raw):  # noqa: SLF001
        fragment._data = contents = copy.copy(fragment._data)  # noqa: SLF001
        contents._init = copy.copy(contents.init)  # noqa: SLF001
        contents.init._raw = []  # noqa: SLF001
        return 1
    return sum(drop_zero_contents(child) for child, _name, _source in fragment.subfragments)
