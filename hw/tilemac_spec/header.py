"""The spec as a C header, for the firmware and for a host program that drives exported Verilog."""

import enum
from collections.abc import Iterable, Iterator, Mapping

from . import commands, counters, floats, mailbox, memory, registers, vector
from .config import Config
from .encoding import COMMANDS, layout
from .faults import Cause

_CONSTANTS = {
    registers: (
        "MAGIC_WORD",
        "INTERFACE_VERSION",
        "HOST_RAM_BASE",
        "RAM_BYTES",
        "CORE_BASE",
        "MAX_CONTEXTS",
        "CONTEXT_STRIDE",
        "POSITION_BITS",
        "OVERLAP",
    ),
    mailbox: (
        "FIRMWARE_VERSION",
        "WATCHDOG_CYCLES",
        "MAILBOX_START",
        "RING_ENTRIES",
        "ENTRY_BYTES",
        "RING_BYTES",
        "MAX_COMMANDS",
        "LOG_RECORDS",
    ),
    commands: ("COMMAND_BYTES", "SLOTS"),
    memory: ("PAGE_BYTES", "WINDOWS"),
    counters: ("COUNTER_BITS",),
}
_ENUMS: dict[str, type[enum.IntEnum | enum.IntFlag]] = {
    "STATUS": registers.Status,
    "EVENT": registers.Event,
    "ACTION": registers.Action,
    "WINDOW": registers.WindowRight,
    "REQUEST": mailbox.Request,
    "LOG": mailbox.Log,
    "CAUSE": Cause,
    "UNIT": commands.Unit,
    "SCRATCHPAD": commands.Scratchpad,
    "WIDTH": commands.Width,
    "ROUNDING": vector.Rounding,
    "COMBINE": vector.Combine,
    "SOURCE": floats.Source,
    "OPERATION": floats.Operation,
    "FUNCTION": floats.Function,
    "RESULT": floats.Result,
    "REDUCTION": floats.Reduction,
}


def c_header(config: Config | None = None) -> str:
    """The text of tilemac.h. The firmware is the same for every Config, so it is given none."""
    sections = [
        "/* tilemac's registers, mailbox and commands. Generated from the spec: do not edit. */\n"
        "#ifndef TILEMAC_H\n#define TILEMAC_H",
        *_definitions(config),
        "#ifndef __ASSEMBLER__\n#include <stdint.h>",
        _struct("tm_entry", mailbox.Entry._fields),
        _struct("tm_record", mailbox.Record._fields),
        "#endif",
        "#endif",
    ]
    return "\n\n".join(sections) + "\n"


def _definitions(config: Config | None) -> Iterator[str]:
    if config:
        values = registers.config_values(config)
        wanted = {name: value for name, value in values.items() if name.startswith("config_")}
        yield _defines("The Config of this export.", "", wanted)
    constants = {name: getattr(home, name) for home, names in _CONSTANTS.items() for name in names}
    yield _defines("Sizes, addresses and versions.", "", constants)
    stride = "Those of context n are n * TM_CONTEXT_STRIDE further on."
    yield _defines(
        f"The host's registers. {stride}",
        "HOST_",
        {register.name: register.address for register in registers.HOST},
    )
    yield _defines(
        f"The core's registers, from TM_CORE_BASE. {stride}",
        "CORE_",
        {register.name: register.address for register in registers.CORE},
    )
    yield _defines(
        "The mailbox, as the core sees it. The host adds TM_HOST_RAM_BASE.",
        "MAILBOX_",
        {name: field.address for name, field in mailbox.MAILBOX.items()},
    )
    for prefix, kind in _ENUMS.items():
        summary = (kind.__doc__ or "").splitlines()[0]
        yield _defines(summary, f"{prefix}_", kind.__members__)
    for opcode, command in COMMANDS.items():
        values = {"opcode": opcode}
        for field in layout(command):
            values |= {f"{field.name}_bit": field.offset, f"{field.name}_width": field.width}
        name = command.__name__
        yield _defines(f"{name}: each field's first bit and width.", f"{name}_", values)


def _defines(comment: str, prefix: str, values: Mapping[str, int]) -> str:
    lines = [f"#define TM_{(prefix + name).upper()} {int(n):#x}" for name, n in values.items()]
    return "\n".join([f"/* {comment} */", *lines])


def _struct(name: str, words: Iterable[str]) -> str:
    return "\n".join([f"struct {name} {{", *(f"    uint32_t {word};" for word in words), "};"])
