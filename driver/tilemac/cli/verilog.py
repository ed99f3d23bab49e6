"""`tilemac verilog`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from tilemac_spec.config import PRESETS

from . import files, report
from .options import ConfigOption, JsonOption, UnitOption, parse_config, with_units


def verilog(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    config: ConfigOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export the accelerator as tilemac.v, with its registers and commands in tilemac.h."""
    from tilemac_hw import export
    from tilemac_spec.header import c_header

    chosen = with_units(parse_config(config) or PRESETS["default"], unit)
    top, output = export.Top(chosen).with_units(), output.expanduser()
    if output.exists() and not output.is_dir():
        raise ValueError(f"{output} is a file, and --output needs a folder")
    contents = {
        output / "tilemac.v": export.verilog(top).read_bytes(),
        output / "tilemac.h": c_header(top.config).encode(),
    }
    output.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as together:
        for path, content in contents.items():
            file = together.enter_context(files.replacing(path))
            file.write(content)
            file.flush()

    source_hash = f"{export.source_hash():08x}"
    rows = [("module", top.name), ("source_hash", source_hash)]
    rows += [("wrote", str(path)) for path in contents]
    result = {"module": top.name, "source_hash": source_hash, "files": list(contents)}
    report.show(result, report.table(rows), as_json)
