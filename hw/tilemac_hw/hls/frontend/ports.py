"""The function as a whole: its arguments come from streams, and its results go to streams."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import Refusal
from ..ir import arithmetic
from ..ir.graph import Kind, Obstacle, Op, Port, Program, Transfer
from ..ir.layout import Layout
from ..language.arrays import Array
from ..language.streams import Stream
from ..unrolling import Unrolling
from . import arrays, calls, expressions, numbers, sequences, source, statements, statics
from .tracer import Frame, Tracer
from .values import Banked, Number, Streamed

if TYPE_CHECKING:
    from ..language.function import Function, Type

#: What an Amaranth component has already.
_TAKEN = ("signature", "elaborate", "metadata", "src_loc")


def trace(function: "Function", unrolling: Unrolling, constants: Mapping[str, Any]) -> Program:
    """The function's IR, or an HlsError. The parameters among `constants` get no ports."""
    declared: dict[Hashable, statics.Declaration] = {}
    while True:
        t = Tracer(function, unrolling, statements.run, expressions.evaluate)
        for key, declaration in declared.items():
            statics.declare(t, key, declaration)
        try:
            return _trace(t, constants)
        except statics.DeclaredInLoop as found:
            declared[found.key] = found.declaration


def result_names(function: "Function") -> list[str]:
    """The names of its results' ports. Its parameters must leave those free."""
    count = len(function.results)
    names = [f"result{n}" for n in range(count)] if count > 1 else ["result"] * count
    if not function.parameters:
        raise Refusal("a function needs an argument: it is what starts a call")
    for name in function.parameters:
        if name in (*names, *_TAKEN) or name.startswith("_") or not name.isascii():
            raise Refusal(f"{name!r} cannot be the name of a port; rename the parameter")
    return names


def _trace(t: Tracer, constants: Mapping[str, Any]) -> Program:
    function, code = t.function, t.function.python.__code__
    with t.at(function.place.line):
        line = source.definition(code, code.co_filename).lineno
    with t.at(line):
        t.region.place = t.b.place
        names = result_names(function)
        ports = [_port(t, name, type) for name, type in function.parameters.items()]
        ports = [port for port in ports if port.name not in constants]
        arguments = {port.name: _receive(t, port) for port in ports} | dict(constants)
        returned = calls.inline(t, Frame(function.python, arguments))
        results = zip(names, function.results, calls.results_of(function, returned), strict=True)
        outputs = [_send(t, *result) for result in results]
        if t.deferred:
            raise t.deferred[0]
        _require_directives_used(t)
        statics.finish(t)
        program = Program(t.region, [], outputs, t.transfers, t.guards, t.obstacles)
        _give_directions(program, ports)
    return program


def _give_directions(program: Program, ports: list[Port]) -> None:
    """A stream is an input or an output by what the function does with it."""
    kinds = {op.detail: op.kind for op in program.effects()}
    for port in ports:
        if port not in kinds:
            raise Refusal(f"the stream {port.name!r} is neither read nor written")
    program.inputs = [port for port in ports if kinds[port] is Kind.READ]
    program.outputs[:0] = [port for port in ports if kinds[port] is Kind.WRITE]
    if not program.outputs:
        raise Refusal("this function gives nothing: it needs a result, or a stream that it writes")


def _port(t: Tracer, name: str, type: "Type | Stream") -> Port:
    layout = arrays.layout_of(t, type, name) if isinstance(type, Array) else Layout.spread(())
    return Port(name, type, layout)


def _read(t: Tracer, port: Port) -> list[Op]:
    beat = t.b.effect(Kind.READ, [], (0, (1 << port.bits) - 1), t.region, port)
    return arithmetic.lanes(t.b, beat, port)


def _receive(t: Tracer, port: Port) -> Any:
    if isinstance(port.type, Stream):
        return Streamed(port)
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
            reason = f"it is a {value.type}, and is copied to make the result, a {type}"
            remedy = "make it with the result's own type and shape"
            t.obstacles |= dict.fromkeys(value.banks, Obstacle(reason, remedy))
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
