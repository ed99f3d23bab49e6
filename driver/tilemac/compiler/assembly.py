"""The command set as text. Mnemonics, fields and their values all come from the spec's layouts."""

import dataclasses
import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilemac_spec.commands import COMMAND_BYTES, SLOTS, Command
from tilemac_spec.config import MEMORY_PARAMETERS, Config
from tilemac_spec.encoding import COMMANDS, Field, IllegalCommand, decode, encode, layout
from tilemac_spec.floats import SOURCE_BITS, FloatVector, Operand, Source
from tilemac_spec.memory import ADDRESS_BITS

from ..errors import CompileError
from .tile.reader import NEWLINE, Reader

VERSION = 1

_KINDS = {kind.__name__.lower(): kind for kind in COMMANDS.values()}
_FIELDS = {kind: {each.name: each for each in layout(kind)} for kind in _KINDS.values()}
#: A field that has to be given has the default `dataclasses.MISSING`.
_DEFAULTS = {
    kind: {each.name: each.default for each in dataclasses.fields(kind)} for kind in _FIELDS
}
_UNLISTED = ("units", *MEMORY_PARAMETERS)
_PARAMETERS = {each.name: each for each in dataclasses.fields(Config) if each.name not in _UNLISTED}
_SOURCES = {source.name.lower(): source for source in Source}
_ADDRESS_SPACE = 1 << ADDRESS_BITS


def slot_of(command: Command) -> int | None:
    """The slot of the buffer that a command reads or writes, if it has one."""
    if isinstance(command, FloatVector) and not command.to_memory:
        return None
    return None if getattr(command, "to_scratchpad", False) else getattr(command, "slot", None)


def _wraps(declared: Field) -> bool:
    """Whether a field is added to a memory address, so that a large value is a step back."""
    return declared.high == _ADDRESS_SPACE - 1


class Illegal(NamedTuple):
    """A record that is no command."""

    record: bytes
    reason: str


@dataclass
class Assembly:
    """What a text holds."""

    reader: Reader
    records: list[bytes] = field(default_factory=list)
    #: The slot of each named buffer.
    buffers: dict[str, int] = field(default_factory=dict)
    #: The parameters of the Config that the commands were written for.
    config: dict[str, int] = field(default_factory=dict)
    #: Each command's first token.
    places: list[int] = field(default_factory=list)

    @property
    def commands(self) -> bytes:
        """The command buffer."""
        return b"".join(self.records)

    def locate(self, message: str, command: int) -> str:
        """`message`, with the line of a command."""
        return self.reader.locate(message, self.places[command])


def assemble(text: str) -> bytes:
    """The command buffer that a text describes. A mistake in it is a CompileError."""
    return parse_assembly(text).commands


def parse_assembly(text: str, origin: str = "the assembly") -> Assembly:
    """As `assemble`, with the names too. `origin` is what errors call the text."""
    if not isinstance(text, str):
        raise TypeError(f"assembly is text, not {type(text).__name__}")
    reader = Reader(text, origin)
    assembly = Assembly(reader)
    statements = _KINDS | _DIRECTIVES
    while reader.next_line():
        start, meaning = reader.place, reader.choice(statements, "a command or a directive")
        if isinstance(meaning, type):
            assembly.records.append(_command(assembly, meaning))
        else:
            meaning(assembly)
            reader.expect(NEWLINE)
        if len(assembly.places) < len(assembly.records):
            assembly.places.append(start)
    if not assembly.records:
        reader.fail("there are no commands")
    return assembly


def _command(assembly: Assembly, kind: type[Command]) -> bytes:
    reader = assembly.reader
    values: dict[str, Any] = {}
    start, what = reader.place - 1, f"a field of {kind.__name__.lower()}"
    # A line that begins with a field goes on with the command before it.
    while reader.peek() != NEWLINE or (reader.next_line() and reader.peek(1) == "="):
        declared = reader.choice(_FIELDS[kind], what)
        if declared.name in values:
            reader.fail(f"{declared.name} is given twice", reader.place - 1)
        reader.expect("=")
        values[declared.name] = _value(assembly, declared)
        reader.accept(",")
    required = (name for name, value in _DEFAULTS[kind].items() if value is dataclasses.MISSING)
    if missing := [name for name in required if name not in values]:
        reader.fail(f"{kind.__name__.lower()} needs {', '.join(missing)}", start)
    try:
        return encode([kind(**values)])
    except ValueError as error:
        reader.fail(str(error), start)


def _value(assembly: Assembly, declared: Field) -> int:
    reader = assembly.reader
    word = reader.peek()
    if declared.name == "slot" and word.isidentifier() and word not in reader.constants:
        return reader.named(assembly.buffers, "the name of an earlier .buffer")
    if _wraps(declared):
        return reader.number(-_ADDRESS_SPACE // 2, declared.high, declared.name) % _ADDRESS_SPACE
    return _operand(reader) if declared.type is Operand else reader.value(declared)


def _operand(reader: Reader) -> Operand:
    """A number, or a source with its numbers in brackets."""
    start, word = reader.place, reader.peek()
    is_number = not word.isidentifier() or word.lower() in ("inf", "nan")
    try:
        if is_number or word in reader.constants:
            return Operand.constant(reader.real())
        source = reader.choice(_SOURCES, "a number or a source")
        if source.used_bits == SOURCE_BITS:
            return Operand(source)
        reader.expect("(")
        numbers = [reader.number(0, _ADDRESS_SPACE - 1, f"a number of {word}")]
        while source is not Source.CONSTANT and len(numbers) < 3 and reader.accept(","):
            numbers.append(reader.number(0, _ADDRESS_SPACE - 1, f"a number of {word}"))
        reader.expect(")")
        if source is Source.CONSTANT:
            return Operand(source | numbers[0] << SOURCE_BITS)
        return Operand.of(source, *numbers)
    except CompileError:
        raise
    except ValueError as error:
        reader.fail(str(error), start)


def _new_name(assembly: Assembly) -> str:
    reader = assembly.reader
    if reader.peek() in assembly.buffers or reader.peek() in reader.constants:
        reader.fail(f"the name {reader.peek()} is already in use")
    return reader.name("a name")


def _buffer(assembly: Assembly) -> None:
    reader, taken = assembly.reader, {slot: name for name, slot in assembly.buffers.items()}
    while True:
        start, name = reader.place, _new_name(assembly)
        slot = min({*range(SLOTS + 1)} - taken.keys())
        if reader.accept("="):
            slot = reader.number(0, SLOTS - 1, "a slot")
        if slot == SLOTS:
            reader.fail(f"a submission can bind only {SLOTS} buffers", start)
        if slot in taken:
            reader.fail(f"slot {slot} is already the buffer {taken[slot]}", start)
        assembly.buffers[name], taken[slot] = slot, name
        reader.accept(",")
        if reader.peek() == NEWLINE:
            return


def _const(assembly: Assembly) -> None:
    reader = assembly.reader
    while True:
        name = _new_name(assembly)
        reader.expect("=")
        reader.constants[name] = reader.number(-_ADDRESS_SPACE, _ADDRESS_SPACE, name)
        reader.accept(",")
        if reader.peek() == NEWLINE:
            return


def _config(assembly: Assembly) -> None:
    reader = assembly.reader
    while reader.peek() != NEWLINE:
        parameter = reader.choice(_PARAMETERS, "a parameter of Config")
        if parameter.name in assembly.config:
            reader.fail(f"{parameter.name} is given twice", reader.place - 1)
        reader.expect("=")
        limits = parameter.metadata
        assembly.config[parameter.name] = (
            reader.truth()
            if parameter.type is bool
            else reader.number(limits["low"], limits["high"], parameter.name)
        )
        reader.accept(",")


_DIRECTIVES = {
    ".version": lambda assembly: assembly.reader.version(VERSION),
    ".buffer": _buffer,
    ".const": _const,
    ".config": _config,
    ".raw": lambda assembly: assembly.records.append(assembly.reader.hexadecimal(COMMAND_BYTES)),
}


def disassemble(commands: bytes) -> str:
    """Text that assembles to exactly this command buffer, even where a command is illegal."""
    return commands_text(records_of(commands), {})


def records_of(commands: bytes) -> list[Command | Illegal]:
    """Each record of a command buffer, decoded if it can be."""
    commands = bytes(memoryview(commands))
    if not commands or len(commands) % COMMAND_BYTES:
        raise ValueError(
            f"a command buffer is one or more commands of {COMMAND_BYTES} bytes each, "
            f"which {len(commands):,} bytes are not"
        )
    records: list[Command | Illegal] = []
    for at in range(0, len(commands), COMMAND_BYTES):
        try:
            records.append(decode(commands[at : at + COMMAND_BYTES]))
        except IllegalCommand as error:
            records.append(Illegal(commands[at : at + COMMAND_BYTES], str(error)))
    return records


def commands_text(
    commands: Iterable[Command | Illegal], names: Mapping[int, str], config: Config | None = None
) -> str:
    """A whole text, with `names` for some slots, and the Config that the commands are for."""
    names, lines = dict(names), []
    for index, command in enumerate(commands):
        if isinstance(command, Illegal):
            lines.append(f".raw {command.record.hex()}  # {index}: {command.reason}")
            continue
        if (slot := slot_of(command)) is not None and slot not in names:
            name = f"buffer{slot}"
            while name in names.values():
                name += "_"
            names[slot] = name
        lines.append(f"{command_text(command, names)}  # {index}")
    head = [f".version {VERSION}"]
    if config:
        head.append(f".config {' '.join(f'{n}={int(getattr(config, n))}' for n in _PARAMETERS)}")
    head += [f".buffer {name}={slot}" for slot, name in sorted(names.items())]
    return "\n".join([*head, "", *lines, ""])


def command_text(command: Command, names: Mapping[int, str]) -> str:
    """One command, with its buffer and the fields that are not at their defaults."""
    kind, slot = type(command), slot_of(command)
    words, defaults = [kind.__name__.lower()], _DEFAULTS[kind]
    for name, declared in _FIELDS[kind].items():
        value = getattr(command, name)
        if name == "slot" and slot is not None:
            words.append(f"slot={names.get(slot, slot)}")
        elif value != defaults[name]:
            words.append(f"{name}={_value_text(value, declared)}")
    return " ".join(words)


def _value_text(value: int, declared: Field) -> str:
    if declared.type is bool:
        return "true" if value else "false"
    if declared.type is Operand:
        return repr(value)
    if issubclass(declared.type, enum.Enum):
        return (declared.type(value).name or "none").lower()
    backwards = _wraps(declared) and value >= _ADDRESS_SPACE // 2
    return str(value - _ADDRESS_SPACE * backwards)
