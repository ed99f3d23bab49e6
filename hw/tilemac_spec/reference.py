"""The spec as Markdown tables. Run this module on docs/reference.md to bring them up to date."""

import dataclasses
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

from .config import PRESETS, Config
from .counters import COUNTERS, UNTIMED_COUNTERS
from .encoding import COMMANDS, layout
from .faults import MEANINGS
from .floats import Operand
from .mailbox import LOG_TEXT, MAILBOX, Request
from .registers import BIT_MEANINGS, CORE, HOST, Access, Register, config_place, config_values

_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ACCESS = {
    Access.READ: "read",
    Access.WRITE: "write",
    Access.STORED: "stored",
    Access.WAITS: "waits",
}


def refresh(page: str) -> str:
    """`page` with the text between each pair of markers generated again."""
    return _MARKED.sub(lambda found: f"{found[1]}{_SECTIONS[found[2]]()}\n{found[3]}", page)


def _table(heading: str, rows: Iterable[Iterable[object]]) -> str:
    columns = heading.split(", ")
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _config() -> str:
    rows = []
    for parameter in dataclasses.fields(Config):
        limits = parameter.metadata
        span = f"{limits['low']} to {limits['high']}" + ", a power of two" * limits["power_of_two"]
        place = config_place(parameter.name)
        where = f"`{HOST[place.register].address:#x}`" + (place.bits and f", {place.bits}")
        presets = [place.of(config_values(preset)[place.register]) for preset in PRESETS.values()]
        rows.append([f"`{parameter.name}`", span, *presets, where, limits["doc"]])
    names = ", ".join(f"`{name}`" for name in PRESETS)
    return _table(f"Parameter, Range, {names}, Register, Meaning", rows)


def _registers(registers: Iterable[Register]) -> str:
    rows = [
        (
            f"`{register.address:#x}`" + " each" * register.per_context,
            f"`{register.name}`",
            ", ".join(_ACCESS[access] for access in register.access),
            register.width,
            register.doc,
        )
        for register in registers
    ]
    return _table("Address, Name, Access, Bits, Meaning", rows)


def _host_registers() -> str:
    listed_elsewhere = ("config_", "unit_", *(f"{name}_" for name in COUNTERS))
    return _registers(r for r in HOST if not r.name.startswith(listed_elsewhere))


def _bits() -> str:
    tables = []
    for kind, meanings in BIT_MEANINGS.items():
        rows = [
            (flag.bit_length() - 1, f"`{name}`", meanings[name])
            for name, flag in kind.__members__.items()
        ]
        table = _table("Bit, Name, Meaning", rows)
        tables.append(f"### {kind.__name__}\n\n{inspect.getdoc(kind)}\n\n{table}")
    return "\n\n".join(tables)


def _counters() -> str:
    rows = [
        (
            f"`{HOST[f'{name}_low'].address:#x}`",
            f"`{name}`",
            "yes" if name in UNTIMED_COUNTERS else "no",
            doc,
        )
        for name, doc in COUNTERS.items()
    ]
    return _table("Address, Name, On `model`, Counts", rows)


def _commands() -> str:
    sections = []
    for opcode, kind in COMMANDS.items():
        rows = [
            (
                f"{field.offset + field.width - 1}:{field.offset}",
                f"`{field.name}`",
                "an operand" if field.type is Operand else f"{field.low} to {field.high}",
                field.doc,
            )
            for field in layout(kind)
        ]
        paragraphs = [
            f"```text\n{textwrap.dedent(paragraph)}\n```" if paragraph[0] == " " else paragraph
            for paragraph in (inspect.getdoc(kind) or "").split("\n\n")
        ]
        unit = f"Opcode `{opcode:#04x}`, on the {(kind.UNIT.name or '').lower()} unit."
        table = _table("Bits, Field, Values, Meaning", rows)
        sections += [f"### {kind.__name__}", unit, *paragraphs, table]
    return "\n\n".join(sections)


def _faults() -> str:
    rows = [(cause.value, f"`{cause.name}`", *meaning) for cause, meaning in MEANINGS.items()]
    return _table("Code, Cause, What happened, The fault's address is", rows)


def _mailbox() -> str:
    rows = [(f"`{f.address:#x}`", f"`{name}`", f.nbytes, f.doc) for name, f in MAILBOX.items()]
    return _table("Address, Name, Bytes, Meaning", rows)


def _requests() -> str:
    return _table("Request, Value", [(f"`{kind.name}`", f"`{kind:#x}`") for kind in Request])


def _log() -> str:
    rows = [
        (kind.value, f"`{kind.name}`", re.sub(r"{(\d).*?}", _log_argument, text))
        for kind, text in LOG_TEXT.items()
    ]
    return _table("Kind, Name, Text", rows)


def _log_argument(found: re.Match[str]) -> str:
    return ("`first`", "`second`")[int(found[1])]


_SECTIONS: dict[str, Callable[[], str]] = {
    "config": _config,
    "commands": _commands,
    "faults": _faults,
    "counters": _counters,
    "host_registers": _host_registers,
    "core_registers": lambda: _registers(CORE),
    "bits": _bits,
    "mailbox": _mailbox,
    "requests": _requests,
    "log": _log,
}

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refresh(path.read_text(encoding="utf-8")), encoding="utf-8")
