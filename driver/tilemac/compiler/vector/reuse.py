"""The pass that drops what a Configure would only set again."""

from dataclasses import replace

from tilemac_spec.commands import Command, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector
from tilemac_spec.vector import Configure

from ..passes.footprint import Access
from ..passes.tokens import accesses_of
from ..tile.ir import MemorySpace
from .footprint import vector_footprint


def reuse_settings(commands: list[Command], config: Config) -> None:
    """Change commands that have no tokens yet. The unit keeps what it has copied."""
    kept: list[Command] = []
    settings: Configure | None = None
    # What the unit has a copy of, for the columns and for the table, while those bytes last.
    copies: dict[str, tuple[Configure, list[Access]]] = {}
    for command in commands:
        if isinstance(command, Configure):
            for field, part in _copies_of(command).items():
                if field in copies and copies[field][0] == part:
                    setattr(command, field, type(getattr(command, field))(0))
                elif getattr(command, field):
                    copies[field] = part, vector_footprint(part, config)
            last, settings = settings, replace(command, columns=0, copy_table=False)
            if command == last:
                continue
        elif isinstance(command, FloatVector):
            copies = {}
        elif copies and getattr(command, "target", None) is Scratchpad.PARAMETER:
            for write in accesses_of(command, config):
                if write.writes and write.space is MemorySpace.PARAMETER:
                    copies = {k: it for k, it in copies.items() if not _meets(write, it[1])}
        kept.append(command)
    commands[:] = kept


def _copies_of(command: Configure) -> dict[str, Configure]:
    """A Configure for each of its two kinds of copy, by the field that asks for it."""
    lists = "add_bias", "scale_by_column", "columns", "biases", "multipliers", "shifts"
    return {
        "columns": Configure(**{name: getattr(command, name) for name in lists}),
        "copy_table": Configure(copy_table=command.copy_table, table=command.table),
    }


def _meets(write: Access, reads: list[Access]) -> bool:
    return any(write.start <= read.last and read.start <= write.last for read in reads)
