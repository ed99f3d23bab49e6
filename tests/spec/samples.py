"""Legal commands of every kind, from field values that are each in range."""

from tilemac_spec.commands import Load, Matmul, Scratchpad, Unit, Width
from tilemac_spec.encoding import layout
from tilemac_spec.floats import (
    FIRST_SOURCES,
    LATER_SOURCES,
    OPERANDS,
    SOURCE_BITS,
    FloatVector,
    Operand,
    Operation,
)
from tilemac_spec.formats import Format


def legal(kind, values):
    """The command with these fields, changed as little as the rules between them need."""
    command = kind(**{field.name: field.type(values[field.name]) for field in layout(kind)})
    command.wait, command.signal = (Unit(u & ~kind.UNIT) for u in (command.wait, command.signal))
    if kind is Load and command.problem():
        command.element_width = Width.BYTE
    if kind is Matmul and command.depthwise:
        command.format = Format.INT8
    elif kind is Matmul:
        command.lead_points = command.lead_lines = command.accumulator_gap = 0
    if kind is FloatVector:
        for name in OPERANDS:
            sources, bits = FIRST_SOURCES if name == "a" else LATER_SOURCES, values[name]
            source = sources[bits % len(sources)]
            bits = bits >> SOURCE_BITS << SOURCE_BITS | source
            setattr(command, name, Operand(bits % (1 << source.used_bits)))
        command.reduced &= -4
        command.reduced_stride &= -4
        if not (command.b and command.c) and command.operation is Operation.SELECT:
            command.operation = Operation.ADD
        if command.problem():
            command.target = Scratchpad.PARAMETER
            for name in ("offset", "row_stride", "plane_stride"):
                setattr(command, name, getattr(command, name) & -4)
    return command
