"""`tilemac verilog`."""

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
    """Export the accelerator as tilemac.v, with its firmware, a C driver and its descriptions."""
    from ..tools.ip import block, folder

    chosen = with_units(parse_config(config) or PRESETS["default"], unit)
    output = files.output_folder(output)
    exported = block.block(chosen)
    paths = files.write_all(output, folder.contents(exported))

    source_hash = f"{exported.source_hash:08x}"
    rams = [path for path in paths if path.parent == output / "rams"]
    rows = [("module", "tilemac"), ("source_hash", source_hash)]
    rows += [("wrote", str(path)) for path in paths if path not in rams]
    rows += [("wrote", f"{len(rams)} kinds of memory in {output / 'rams'}")]
    result = {"module": "tilemac", "source_hash": source_hash, "version": folder.VERSION}
    report.show(result | {"files": paths}, report.table(rows), as_json)
