"""`tilemac asm` and `tilemac disasm`."""

from pathlib import Path
from typing import Annotated

import typer

from tilemac_spec.commands import SLOTS

from . import report
from .files import check_distinct, replacing
from .options import JsonOption, parse_config


def asm(
    source: Annotated[Path, typer.Argument(help="A text of commands.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The command buffer. Without it, only check the text."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Assemble text into a command buffer."""
    from ..compiler.assembly import parse_assembly
    from ..compiler.tile.reader import read_text

    assembly = parse_assembly(read_text(source), str(source))
    if output:
        check_distinct(source, output)
        with replacing(output) as file:
            file.write(assembly.commands)
    result = {"commands": len(assembly.records), "buffers": assembly.buffers, "output": output}
    rows = [("commands", f"{len(assembly.records):,}")]
    rows += [(f"slot {slot}", name) for name, slot in assembly.buffers.items()]
    report.show(result, report.table(rows), as_json)


def disasm(
    source: Annotated[Path, typer.Argument(help="A command buffer, or a saved program.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, standard output.")
    ] = None,
    buffers: Annotated[
        str, typer.Option(metavar="A,B,...", help="Names for the slots, from slot 0 on.")
    ] = "",
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show a saved program's commands for it, not its IR."),
    ] = None,
) -> None:
    """Print a command buffer as text that assembles to the same bytes, or a saved program."""
    from ..compiler.assembly import commands_text, records_of
    from ..saved import archive, listing

    data, wanted = source.expanduser().read_bytes(), parse_config(config)
    saved = archive.read(source.expanduser()) if data.startswith(archive.MAGIC) else None
    try:
        if saved:
            text = listing.program_text(saved, wanted)
        else:
            text = commands_text(records_of(data), _names(buffers), wanted)
    except ValueError as error:
        raise ValueError(f"cannot disassemble {source}: {error}") from None
    if output is None:
        print(text, end="")
        return
    check_distinct(source, output)
    with replacing(output) as file:
        file.write(text.encode())


def _names(text: str) -> dict[int, str]:
    from ..compiler.tile.reader import is_name

    names = {slot: name for slot, part in enumerate(text.split(",")) if (name := part.strip())}
    distinct = len(set(names.values())) == len(names)
    if not distinct or not all(map(is_name, names.values())) or max(names, default=0) >= SLOTS:
        raise ValueError(f"--buffers takes up to {SLOTS} different identifiers, not {text!r}")
    return names
