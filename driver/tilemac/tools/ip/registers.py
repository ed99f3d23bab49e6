"""The host's registers of one export, field by field, and the same as SystemRDL."""

from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.custom import MAX_UNITS
from tilemac_spec.registers import (
    BIT_MEANINGS,
    HOST,
    HOST_RAM_BASE,
    INTERFACE_VERSION,
    MAGIC_WORD,
    RAM_BYTES,
    Access,
    Status,
    config_values,
    unit_registers,
)

RAM_DOC = "The control core's RAM: its firmware, and at the top the mailbox."


class Field(NamedTuple):
    """`reset` is None where the value comes from the logic."""

    name: str
    low: int
    width: int
    doc: str
    reset: int | None = None


class Word(NamedTuple):
    """One register at one address."""

    name: str
    address: int
    doc: str
    writable: bool
    fields: list[Field]


def words(config: Config, source_hash: int) -> list[Word]:
    """Each context's registers are named for it. Those of absent custom units are left out."""
    return sorted(_words(config, source_hash), key=lambda word: word.address)


def _words(config: Config, source_hash: int) -> Iterator[Word]:
    constants = {"magic": MAGIC_WORD, "version": INTERFACE_VERSION, "source_hash": source_hash}
    constants |= config_values(config)
    absent = {name for n in range(len(config.units), MAX_UNITS) for name in unit_registers(n)}
    for register in HOST:
        if register.name in absent:
            continue
        writable = Access.STORED in register.access
        reset = 0 if writable else constants.get(register.name)
        fields = [Field("value", 0, register.width, register.doc, reset)]
        if register.name == "status":
            fields = [
                Field(name.lower(), Status[name].bit_length() - 1, 1, doc)
                for name, doc in BIT_MEANINGS[Status].items()
            ]
        for context in range(config.contexts if register.per_context else 1):
            name = register.name + f"_{context}" * register.per_context
            yield Word(name, register.of(context), register.doc, writable, fields)


def system_rdl(registers: list[Word]) -> str:
    """The text of tilemac.rdl, in SystemRDL 2.0."""
    lines = [
        "// The registers behind tilemac's s_axi port. Generated from the spec: do not edit.",
        "addrmap tilemac {",
        "    default regwidth = 32;",
    ]
    for word in registers:
        lines += ["    reg {", f"        desc = {_quoted(word.doc)};"]
        for field in word.fields:
            # The hardware neither reads nor writes a constant.
            fixed = "sw = r; hw = na;" if field.reset is not None else "sw = r; hw = w;"
            access = "sw = rw; hw = r;" if word.writable else fixed
            doc = f" desc = {_quoted(field.doc)};" * (field.doc != word.doc)
            reset = "" if field.reset is None else f" = {field.reset:#x}"
            bits = f"[{field.low + field.width - 1}:{field.low}]"
            lines.append(f"        field {{ {access}{doc} }} {field.name}{bits}{reset};")
        lines.append(f"    }} {word.name} @ {word.address:#x};")
    lines += [
        "    external mem {",
        f"        desc = {_quoted(RAM_DOC)};",
        f"        mementries = {RAM_BYTES // 4};",
        "        memwidth = 32;",
        f"    }} ram @ {HOST_RAM_BASE:#x};",
        "};",
    ]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
