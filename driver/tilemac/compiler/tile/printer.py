"""The tile IR as text, before or after allocation. What is at its default is left out."""

import dataclasses
import enum
from collections.abc import Iterable, Mapping, Sequence

from tilemac_spec.floats import OPERANDS, Function, Operation

from ..executable import Slot
from ..vector.arithmetic import IDENTITY
from .ir import Dot, Empty, Fill, FloatMap, Load, Map, Op, PlacedOp, Store, Tile, View
from .types import shape_text
from .windows import NO_PADDING, POINT

VERSION = 1


def kernel_text(ops: Iterable[Op], slots: Sequence[Slot] = ()) -> str:
    """A whole text, which the parser takes: the version, buffers, custom units and operations."""
    ops, lines = list(ops), [f".version {VERSION}"]
    for buffer in slots:
        shape = "x".join(map(str, (*buffer.shape, buffer.type)))
        lines.append(f".buffer {buffer.name}={buffer.index} {shape}")
    for unit in dict.fromkeys(op.unit for op in ops if isinstance(op, Map) and op.unit):
        fields = dataclasses.asdict(unit)
        lines.append(f".unit {fields.pop('name')}{_options(fields, {})}")
    return "\n".join([*lines, "", listing(ops, {b.index: b.name for b in slots}), ""])


def listing(ops: Iterable[Op | PlacedOp], names: Mapping[int, str] | None = None) -> str:
    """Operations, one to a line. `names` are those of the slots."""
    return "\n".join(op_text(op, names) for op in ops)


def op_text(op: Op | PlacedOp, names: Mapping[int, str] | None = None) -> str:
    """One operation."""

    def view(value: View) -> str:
        if names and isinstance(value.space, int):
            return f"{names[value.space]}[{str(value).partition('[')[2]}"
        return str(value)

    match op:
        case Load():
            options = {"padding": op.padding, "value": op.value, "transpose": op.transpose}
            rest = _options(options, {"padding": NO_PADDING, "value": 0, "transpose": False})
            return f"{op.tile} {':=' if op.in_place else '='} load {view(op.source)}{rest}"
        case Empty():
            return f"{op.tile} = empty {shape_text(op.tile)}{', sums=true' * op.sums}"
        case FloatMap():
            return _float_text(op)
        case Fill() if op.in_place:
            return f"{op.tile} := fill {op.value}"
        case Fill():
            return f"{op.tile} = fill {shape_text(op.tile)}, {op.value}"
        case Dot():
            options = op.window._asdict() | {"a_zero": op.a_zero, "b_zero": op.b_zero}
            options |= {"depthwise": True} if op.depthwise else {}
            rest = _options(options, POINT._asdict() | {"a_zero": 0, "b_zero": 0})
            sign = "+=" if op.accumulate else ":=" if op.in_place else "="
            return f"{op.tile} {sign} dot {op.a}, {op.b}{rest}"
        case Map():
            options = {**op.operands(), **op.window._asdict(), **vars(op.arithmetic)}
            options |= {"unit": op.unit.name} if op.unit else {}
            options |= {"transpose": True} if op.transpose else {}
            first = options.pop("first")
            rest = _options(options, POINT._asdict() | vars(IDENTITY))
            how = ":= map" if op.in_place else f"= map {op.tile.type}"
            return f"{op.tile} {how} {first}{rest}"
        case Store():
            return f"store {view(op.target)}, {op.tile}" + (f" + {op.bias}" if op.bias else "")


def _float_text(op: FloatMap) -> str:
    a, b, c, d, e = (value if isinstance(value, tuple) else repr(value) for value in op.values)
    options: dict[str, object] = {"operation": op.operation, "b": b, "c": c}
    options |= {"function": op.function, "d": d, "e": e}
    options |= {"reduction": op.reduction, "reduced": op.reduced, "shape": op.shape}
    defaults: dict[str, object] = dict.fromkeys(OPERANDS, "none")
    defaults |= {"operation": Operation.ADD, "function": Function.NONE, "reduction": 0}
    if sides := [(tile.planes, tile.rows, tile.columns) for tile in op.tiles()]:
        defaults["shape"] = tuple(map(max, zip(*sides, strict=True)))
    if op.in_place:
        return f"{op.tile} := float {a}{_options(options, defaults | {'shape': op.shape})}"
    result = f"{op.tile} = float {op.tile.type}" if op.tile else "float"
    return f"{result} {a}{_options(options, defaults)}"


def _options(values: Mapping[str, object], defaults: Mapping[str, object]) -> str:
    return "".join(
        f", {name}={_value(value)}" for name, value in values.items() if value != defaults.get(name)
    )


def _value(value: object) -> str:
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, tuple | list) and not isinstance(value, Tile | View):
        return f"({', '.join(map(_value, value))})"
    return str(value).lower() if isinstance(value, bool) else str(value)
