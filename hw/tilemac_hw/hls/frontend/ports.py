"""The function as a whole: its arguments come from streams, and its results go to streams."""

from typing import TYPE_CHECKING, Any

from ..errors import Refusal
from ..ir import arithmetic
from ..ir.graph import Kind, Op, Port, Program, Transfer
from ..ir.layout import Layout
from ..language.arrays import Array
from . import arrays, calls, expressions, numbers, sequences, source, statements
from .tracer import Frame, Tracer
from .values import Banked, Number

if TYPE_CHECKING:
    from ..language.function import Function, Type

#: What an Amaranth component has already.
_TAKEN = ("signature", "elaborate", "metadata", "src_loc")


def trace(function: "Function") -> Program:
    """The function's IR, or an HlsError."""
    t, code = Tracer(function, statements.run, expressions.evaluate), function.python.__code__
    with t.at(function.place.line):
        line = source.definition(code, code.co_filename).lineno
    with t.at(line):
        t.region.place = t.b.place
        count = len(function.results)
        names = [f"result{n}" for n in range(count)] if count > 1 else ["result"]
        if not function.parameters:
            raise Refusal("a function needs an argument: it is what starts a call")
        for name in function.parameters:
            if name in (*names, *_TAKEN) or name.startswith("_") or not name.isascii():
                raise Refusal(f"{name!r} cannot be the name of an input port; rename the parameter")
        inputs = [_port(t, name, type) for name, type in function.parameters.items()]
        arguments = {port.name: _receive(t, port) for port in inputs}
        returned = calls.inline(t, Frame(function.python, arguments))
        results = zip(names, function.results, calls.results_of(function, returned), strict=True)
        outputs = [_send(t, *result) for result in results]
        if t.deferred:
            raise t.deferred[0]
        _require_directives_used(t)
    return Program(t.region, inputs, outputs, t.transfers)


def _port(t: Tracer, name: str, type: "Type") -> Port:
    layout = arrays.layout_of(t, type, name) if isinstance(type, Array) else Layout.spread(())
    return Port(name, type, layout)


def _read(t: Tracer, port: Port) -> list[Op]:
    beat = t.b.effect(Kind.READ, [], (0, (1 << port.bits) - 1), t.region, port)
    return arithmetic.lanes(t.b, beat, port)


def _receive(t: Tracer, port: Port) -> Any:
    if not isinstance(port.type, Array):
        return numbers.typed(port.type, _read(t, port)[0])
    if port.layout.dim is None:
        values = (numbers.typed(port.element, lane) for lane in _read(t, port))
        return arrays.in_registers(t, port.type, values)
    array = arrays.in_memories(port.type, port.layout, port.name)
    with t.sweep(f"receive {port.name}", port.layout.depth) as word:
        for bank, lane in zip(array.banks, _read(t, port), strict=True):
            sequences.store(t, bank, word, lane, t.b.const(1))
    t.transfers.append(Transfer(t.region.effects[-1], array.banks, port))
    return array


def _write(t: Tracer, port: Port, lanes: list[Op]) -> None:
    t.b.effect(Kind.WRITE, [t.b.pack(lanes, port.element.bits)], (0, 0), t.region, port)


def _send(t: Tracer, name: str, type: "Type", value: Any) -> Port:
    """An array leaves in the layout that it has."""
    if isinstance(type, Array) and isinstance(value, Banked):
        layout = Layout.of(type.shape, None, name) if value.prefix else value.layout
        if value.prefix or value.type != type:
            layout = layout if layout.shape == type.shape else Layout.of(type.shape, None, name)
            value = arrays.copy(t, type, value, name, layout)
    if isinstance(type, Array) and isinstance(value, Banked):
        port = Port(name, type, value.layout)
        with t.sweep(f"send {name}", port.layout.depth) as word:
            _write(t, port, [sequences.load(t, bank, word) for bank in value.banks])
        t.transfers.append(Transfer(t.region.effects[-1], value.banks, port))
        return port
    port = Port(name, type, Layout.spread(getattr(type, "shape", ())))
    if isinstance(type, Array):
        values: list[Number] = list(arrays.elements(t, type, value))
    else:
        values = [numbers.convert(t, type, value)]
    _write(t, port, [numbers.number(t, item).op for item in values])
    return port


def _require_directives_used(t: Tracer) -> None:
    for kind, names in t.named.items():
        for name in getattr(t.function.directives, kind):
            if name not in names:
                things = "arrays" if kind == "partition" else "loops"
                known = ", ".join(map(repr, sorted(names))) or "none"
                raise Refusal(f"{kind} names {name!r}, and the function's {things} are: {known}")
