"""Commands to bytes and back, by the layouts that their classes declare."""

import dataclasses
import enum
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .commands import COMMAND_BYTES, OPCODE_BITS, SLOTS, Command, Fill, Load, Matmul, Store
from .config import Config
from .custom import MAX_UNITS
from .faults import Cause
from .floats import FloatVector
from .vector import Configure, Custom, Vector

#: Each kind of command, by its first opcode.
COMMANDS: dict[int, type[Command]] = {
    kind.OPCODE: kind
    for kind in (Load, Fill, Matmul, Store, Vector, Configure, FloatVector, Custom)
}
#: Every opcode that some device knows.
OPCODES = COMMANDS | {Custom.OPCODE + unit: Custom for unit in range(MAX_UNITS)}


class Field(NamedTuple):
    """Where one field of a command lies, and the values it may hold."""

    name: str
    type: Any
    offset: int
    width: int
    low: int
    high: int
    doc: str


class IllegalCommand(ValueError):
    """A record that the engine would refuse, with the cause it would report."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


def layout(kind: type[Command]) -> tuple[Field, ...]:
    """The fields of a kind of command, in the order declared."""
    return _LAYOUTS[kind]


def _place_fields(kind: type[Command]) -> tuple[Field, ...]:
    placed, offset = [], OPCODE_BITS
    for declared in dataclasses.fields(kind):
        width = declared.metadata["width"]
        low, high = int(declared.metadata["count"]), 2**width - 1
        if declared.metadata["signed"]:
            low, high = -(2 ** (width - 1)), 2 ** (width - 1) - 1
        elif isinstance(declared.type, type) and issubclass(declared.type, enum.IntEnum):
            high = max(declared.type).value
        # A field with an offset of its own is part of the opcode.
        at, doc = declared.metadata.get("offset", offset), declared.metadata["doc"]
        placed.append(Field(declared.name, declared.type, at, width, low, high, doc))
        offset = max(offset, at + width)
    return tuple(placed)


_LAYOUTS = {kind: _place_fields(kind) for kind in COMMANDS.values()}
_USED_BITS = {kind: max(f.offset + f.width for f in fields) for kind, fields in _LAYOUTS.items()}


def used_bits(kind: type[Command]) -> int:
    """How many of a record's bits this kind of command uses. The rest must be zero."""
    return _USED_BITS[kind]


def _out_of_range(kind: type[Command], name: str, low: int, high: int, value: int) -> str:
    return f"{kind.__name__}.{name} must be from {low} to {high}, not {value}"


def _problem(command: Command) -> str | None:
    """The rule between its fields that a command breaks, if any."""
    if (int(command.wait) | int(command.signal)) & int(command.UNIT):
        name = type(command).__name__
        return f"{name} runs on the {command.UNIT.name} unit, which cannot send itself a token"
    return command.problem()


def encode(commands: Iterable[Command]) -> bytes:
    """Pack commands into a command buffer. A field out of range is a ValueError."""
    records = []
    for command in commands:
        record = command.OPCODE
        for name, _, offset, width, low, high, _ in layout(type(command)):
            if not low <= (value := getattr(command, name)) <= high:
                raise ValueError(_out_of_range(type(command), name, low, high, value))
            if value:
                record |= (int(value) & ((1 << width) - 1)) << offset
        if problem := _problem(command):
            raise ValueError(problem)
        records.append(record.to_bytes(COMMAND_BYTES, "little"))
    return b"".join(records)


def decode(record: bytes) -> Command:
    """Unpack one record, or raise IllegalCommand."""
    if len(record) != COMMAND_BYTES:
        raise ValueError(f"a command is {COMMAND_BYTES} bytes, not {len(record)}")
    kind = OPCODES.get(record[0])
    if kind is None:
        raise IllegalCommand(Cause.UNKNOWN_OPCODE, f"unknown opcode {record[0]:#04x}")
    bits = int.from_bytes(record, "little")
    if bits >> used_bits(kind):
        raise IllegalCommand(Cause.BAD_FIELD, f"{kind.__name__} has reserved bits set")
    values: dict[str, Any] = {}
    for name, field_type, offset, width, low, high, _ in layout(kind):
        value = (bits >> offset) & ((1 << width) - 1)
        if low < 0 and value > high:
            value -= 1 << width
        if not low <= value <= high:
            raise IllegalCommand(Cause.BAD_FIELD, _out_of_range(kind, name, low, high, value))
        values[name] = value if field_type is int else field_type(value)
    command = kind(**values)
    if problem := _problem(command):
        raise IllegalCommand(Cause.BAD_FIELD, problem)
    return command


def check_options(command: Command, config: Config) -> None:
    """Raise IllegalCommand if `command` asks for something that this Config lacks."""
    if isinstance(command, FloatVector) and not config.float_lanes:
        reason = "FloatVector needs a device with Config(float_lanes=True)"
        raise IllegalCommand(Cause.UNKNOWN_OPCODE, reason)
    if isinstance(command, Load) and (stride := command.local_element_stride):
        if not config.transpose:
            reason = "Load.local_element_stride needs a device with Config(transpose=True)"
            raise IllegalCommand(Cause.BAD_FIELD, reason)
        if (stride - (nbytes := command.element_width.nbytes)) % config.bus_bytes:
            reason = (
                f"Load.local_element_stride must be {nbytes} more than a multiple of "
                f"{config.bus_bytes}, not {stride}"
            )
            raise IllegalCommand(Cause.BAD_FIELD, reason)
    if isinstance(command, Matmul) and command.format not in config.formats:
        name = command.format.name
        reason = f"Matmul.format {name} needs a device with Config({name.lower()}=True)"
        raise IllegalCommand(Cause.BAD_FIELD, reason)
    if isinstance(command, Matmul) and command.depthwise:
        if not config.depthwise:
            reason = "Matmul.depthwise needs a device with Config(depthwise=True)"
            raise IllegalCommand(Cause.BAD_FIELD, reason)
        if command.depth > config.rows:
            reason = f"a depthwise Matmul's depth is at most {config.rows}, not {command.depth}"
            raise IllegalCommand(Cause.BAD_FIELD, reason)


def decode_all(buffer: bytes) -> list[Command]:
    """Unpack a whole command buffer."""
    return [decode(buffer[at : at + COMMAND_BYTES]) for at in range(0, len(buffer), COMMAND_BYTES)]


def encode_bindings(bases: Sequence[int]) -> bytes:
    """The record that gives each slot its base address. Slots left out get 0."""
    if len(bases) > SLOTS:
        raise ValueError(f"a submission can bind {SLOTS} buffers, not {len(bases)}")
    return struct.pack(f"<{len(bases)}I", *bases).ljust(COMMAND_BYTES, b"\0")
