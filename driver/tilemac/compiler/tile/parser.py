"""From text to the tile IR. Text is not trusted, so `Kernel`'s methods check each operation."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tilemac_spec.commands import SLOTS
from tilemac_spec.custom import UnitSpec
from tilemac_spec.encoding import layout
from tilemac_spec.floats import COLUMN, SAME, SOURCE_BITS, Function, Operand, Operation, Reduction
from tilemac_spec.vector import Configure

from ...errors import CompileError
from ..executable import Role, Slot
from ..vector.arithmetic import IDENTITY, Arithmetic
from . import floats, parts
from .builder import Kernel
from .ir import MemorySpace, Store, Tile, Type, View
from .printer import VERSION
from .reader import NEWLINE, Reader
from .types import shape_text
from .windows import POINT, Window

_LARGEST = (1 << 32) - 1
_TYPES = {str(type): type for type in Type}
_SHAPE = re.compile(rf"((?:[0-9]{{1,10}}x){{0,32}})({'|'.join(_TYPES)})")
_SLOTS = {f"slot{slot}": slot for slot in range(SLOTS)}

#: For each option's name, what reads its value.
Options = Mapping[str, Callable[[], Any]]


def parse_kernel(text: str, origin: str = "the kernel") -> tuple[Kernel, tuple[Slot, ...]]:
    """The kernel in a text, and the buffers that it declares. A mistake is a CompileError."""
    return _Parser(Reader(text, origin)).parse()


class _Parser:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._kernel = reader, Kernel()
        self._tiles: dict[str, Tile] = {}
        self._buffers: dict[str, Slot] = {}
        self._units: dict[str, UnitSpec] = {}
        self._writers: dict[str, Callable[..., Any]] = {
            "load": self._load,
            "dot": self._dot,
            "float": self._float,
            "fill": self._fill,
            "map": self._map,
        }
        self._makers = self._writers | {"empty": self._empty}

        pair = functools.partial(self._pair, self._number(1, "a window's size"))
        self._window: Options = dict.fromkeys(Window._fields, pair)
        fields = (field for field in layout(Configure) if field.name in vars(IDENTITY))
        self._arithmetic: Options = {f.name: functools.partial(reader.value, f) for f in fields}

    def parse(self) -> tuple[Kernel, tuple[Slot, ...]]:
        reader = self._reader
        statements: Options = {
            "store": self._store,
            "float": functools.partial(self._float, has_result=False),
            ".version": lambda: reader.version(VERSION),
            ".buffer": self._buffer,
            ".unit": self._unit,
        }
        while reader.next_line():
            if reader.peek().startswith("%"):
                self._assignment()
            else:
                reader.choice(statements, "a %tile, a store or a directive")()
            reader.expect(NEWLINE)
        if not self._kernel.ops:
            reader.fail("there are no operations")
        written = {op.target.slot for op in self._kernel.ops if isinstance(op, Store)}
        slots = self._buffers.values()
        return self._kernel, tuple(
            slot._replace(role=Role.OUTPUT) if slot.index in written else slot for slot in slots
        )

    def _assignment(self) -> None:
        reader = self._reader
        if reader.peek(1) in ("+=", ":=", "["):
            into = self._tile()
            if reader.accept("+="):
                reader.expect("dot")
                self._dot(into, accumulate=True)
            else:
                reader.expect(":=")
                reader.choice(self._writers, "an operation that writes in place")(into)
            return
        if reader.peek() in self._tiles or reader.peek() == "%":
            reader.fail("each result needs a new name, such as %7 or %sums")
        name = reader.take()
        reader.expect("=")
        self._tiles[name] = reader.choice(self._makers, "an operation")()

    def _load(self, into: Tile | None = None) -> Tile:
        start, source = self._reader.place - 1, self._view()
        ends = functools.partial(self._pair, self._number(0, "padding"))
        padding: Options = {"padding": lambda: self._pair(ends), "value": self._signed}
        options = self._options({**padding, "transpose": self._reader.truth})
        with self._blaming(start):
            if not (transpose := options.pop("transpose", False)) and not into:
                return self._kernel.load(source, **options)
            if options:
                raise CompileError("a load that transposes or writes in place takes no padding")
            return parts.load(self._kernel, source, into, transpose=transpose)

    def _empty(self) -> Tile:
        start, (planes, rows, columns, type) = self._reader.place - 1, self._tile_shape()
        options = self._options({"sums": self._reader.truth})
        with self._blaming(start):
            return parts.empty(self._kernel, rows, columns, type, planes, **options)

    def _float(self, into: Tile | None = None, *, has_result: bool = True) -> Tile | None:
        reader, start = self._reader, self._reader.place - 1
        result = into or (reader.choice(_TYPES, "the result's type") if has_result else None)
        a = self._float_operand()
        readers: dict[str, Callable[[], Any]] = dict.fromkeys("bcde", self._float_operand)
        for kind in Operation, Function, Reduction:
            members, name = {m.name.lower(): m for m in kind}, kind.__name__.lower()
            readers[name] = functools.partial(reader.choice, members, f"the name of the {name}")
        options = self._options(readers | {"reduced": self._tile, "shape": self._sides})
        with self._blaming(start):
            return floats.append(self._kernel, result, a, **options).tile

    def _float_operand(self) -> floats.Value:
        reader = self._reader
        if reader.peek().startswith("%"):
            return self._tile()
        if reader.accept("constant"):
            reader.expect("(")
            bits = reader.number(0, _LARGEST, "a float32's bits")
            reader.expect(")")
            return Operand(Operand.constant(0) | bits << SOURCE_BITS)
        if reader.peek().isidentifier() and reader.peek().lower() not in ("inf", "nan"):
            return reader.choice({"same": SAME, "column": COLUMN}, "a %tile or a number")
        return reader.real()

    def _sides(self) -> tuple[int, ...]:
        sides = []
        for before in "(,,":
            self._reader.expect(before)
            sides.append(self._reader.number(1, _LARGEST, "a side"))
        self._reader.expect(")")
        return tuple(sides)

    def _fill(self, into: Tile | None = None) -> Tile:
        if into:
            start, value = self._reader.place - 1, self._signed()
            with self._blaming(start):
                parts.fill(self._kernel, into, value)
            return into
        start, (planes, rows, columns, type) = self._reader.place - 1, self._tile_shape()
        self._reader.expect(",")
        value = self._signed()
        with self._blaming(start):
            return self._kernel.fill(rows, columns, type, value, planes)

    def _dot(self, into: Tile | None = None, *, accumulate: bool = False) -> Tile:
        start, a = self._reader.place - 1, self._tile()
        self._reader.expect(",")
        b = self._tile()
        zeros = dict.fromkeys(("a_zero", "b_zero"), self._signed)
        options = self._options({**self._window, **zeros, "depthwise": self._reader.truth})
        dot = parts.depthwise_dot if options.pop("depthwise", False) else Kernel.dot
        window = POINT._replace(**_remove(options, self._window))
        with self._blaming(start):
            return dot(self._kernel, a, b, into, window=window, accumulate=accumulate, **options)

    def _map(self, into: Tile | None = None) -> Tile:
        start = self._reader.place - 1
        type = into.type if into else self._reader.choice(_TYPES, "the result's type")
        first = self._tile()
        tiles = dict.fromkeys(("second", "bias", "multipliers", "shifts", "table"), self._tile)
        unit = functools.partial(self._reader.named, self._units, "an earlier .unit")
        others: Options = {"unit": unit, "transpose": self._reader.truth}
        options = self._options({**tiles, **others, **self._window, **self._arithmetic})
        window = POINT._replace(**_remove(options, self._window))
        arithmetic = Arithmetic(**_remove(options, self._arithmetic))
        with self._blaming(start):
            tile = self._kernel.map(
                first, type=type, window=window, arithmetic=arithmetic, **options
            )
            if into:
                parts.redirect(self._kernel, into)
            return into or tile

    def _store(self) -> None:
        start, target = self._reader.place - 1, self._view()
        self._reader.expect(",")
        tile = self._tile()
        bias = self._tile() if self._reader.accept("+") else None
        with self._blaming(start):
            self._kernel.store(target, tile, bias)

    def _buffer(self) -> None:
        reader, start = self._reader, self._reader.place
        if self._kernel.ops:
            reader.fail("buffers come before the first operation", start - 1)
        name, slot = reader.name("a name"), len(self._buffers)
        if reader.accept("="):
            slot = reader.number(0, SLOTS - 1, "a slot")
        if name in self._buffers or slot in (SLOTS, *(b.index for b in self._buffers.values())):
            reader.fail(f"each of up to {SLOTS} buffers needs its own name and slot", start)
        buffer = Slot(name, Role.INPUT, slot, *self._shape())
        if buffer.nbytes > _LARGEST:
            reader.fail("a buffer must be under 4 GiB", start)
        self._buffers[name] = buffer

    def _unit(self) -> None:
        reader, start = self._reader, self._reader.place
        name = reader.name("a name")
        readers = {
            field.name: reader.truth if field.type is bool else self._number(0, field.name)
            for field in dataclasses.fields(UnitSpec)[1:]
        }
        if len(options := self._options(readers)) < len(readers) or name in self._units:
            reader.fail(f"a unit needs its own name, and {', '.join(readers)}", start)
        with self._blaming(start):
            self._units[name] = UnitSpec(name=name, **options)

    def _view(self) -> View:
        reader, start, buffer = self._reader, self._reader.place, None
        if self._buffers:
            buffer = reader.named(self._buffers, "the name of a .buffer")
        elif reader.peek() in {chip.value for chip in MemorySpace}:
            reader.fail("only a kernel from before allocation can be read; it has no addresses")
        slot = buffer.index if buffer else reader.choice(_SLOTS, "a slot, such as slot0")
        view = self._brackets(slot, buffer.pitch if buffer else None)
        if view.span.stop > (size := buffer.nbytes if buffer else _LARGEST):
            reader.fail(f"this reaches byte {view.span[-1]} of a buffer that has {size}", start)
        return view

    def _brackets(self, slot: int, pitch: int | None) -> View:
        reader = self._reader
        reader.expect("[")
        offset = reader.number(0, _LARGEST, "an offset")
        reader.expect(",")
        planes, rows, columns, type = self._tile_shape()
        pitch = pitch or columns * type.nbytes
        if self._keyword("pitch"):
            pitch = reader.number(-_LARGEST // 2, _LARGEST, "a pitch")
        plane_pitch = rows * pitch if planes > 1 else 0
        if self._keyword("plane"):
            reader.expect("pitch")
            plane_pitch = reader.number(-_LARGEST // 2, _LARGEST, "a pitch")
        reader.expect("]")
        return View(slot, offset, rows, columns, pitch, type, planes, plane_pitch)

    def _shape(self) -> tuple[tuple[int, ...], Type]:
        if not (found := _SHAPE.fullmatch(self._reader.peek().lower())):
            self._reader.unexpected(f"a shape such as 8x20xi8, of {', '.join(_TYPES)}")
        if 0 in (sizes := tuple(map(int, found[1].split("x")[:-1]))):
            self._reader.fail("a shape cannot be empty")
        self._reader.take()
        return sizes, _TYPES[found[2]]

    def _tile_shape(self) -> tuple[int, int, int, Type]:
        sizes, type = self._shape()
        if len(sizes) not in (2, 3):
            message = "a tile has rows and columns, and perhaps planes before those"
            self._reader.fail(message, self._reader.place - 1)
        planes, rows, columns = (1, *sizes)[-3:]
        return planes, rows, columns, type

    def _tile(self) -> Tile:
        reader, start = self._reader, self._reader.place
        whole = reader.named(self._tiles, "a %tile from an earlier line")
        if reader.peek() != "[":
            return whole
        view = self._brackets(0, whole.columns)
        with self._blaming(start):
            shape = parts.shape_of(view)
            part = parts.strided(whole, shape, view.offset, view.pitch, view.plane_pitch)
            if view.type is not whole.type or parts.extent(part).stop > len(parts.extent(whole)):
                raise CompileError(f"{whole}, of {shape_text(whole)}, has no such part")
        return part

    def _keyword(self, word: str) -> bool:
        """Take a comma and this word, if they come next."""
        found = self._reader.peek() == "," and self._reader.peek(1).lower() == word
        self._reader.place += 2 * found
        return found

    def _options(self, readers: Options) -> dict[str, Any]:
        reader, values = self._reader, {}
        names = {name: name for name in readers} if reader.peek() == "," else {}
        while reader.accept(","):
            if (name := reader.choice(names, "an option")) in values:
                reader.fail(f"{name} is given twice", reader.place - 1)
            reader.expect("=")
            values[name] = readers[name]()
        return values

    def _pair(self, read: Callable[[], Any]) -> tuple[Any, Any]:
        self._reader.expect("(")
        first = read()
        self._reader.expect(",")
        second = read()
        self._reader.expect(")")
        return first, second

    def _number(self, low: int, what: str) -> Callable[[], int]:
        return functools.partial(self._reader.number, low, _LARGEST, what)

    def _signed(self) -> int:
        return self._reader.number(-_LARGEST, _LARGEST, "a value")

    @contextlib.contextmanager
    def _blaming(self, place: int) -> Iterator[None]:
        """Give a refusal its place in the text, and the names that the text has for its tiles."""
        try:
            yield
        except (CompileError, ValueError) as error:
            names = {str(tile): name for name, tile in self._tiles.items()}
            message = re.sub(r"%\d+", lambda found: names.get(found[0], found[0]), str(error))
            self._reader.fail(message, place)


def _remove(options: dict[str, Any], names: Options) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
