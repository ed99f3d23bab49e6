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
    from ..tools.ip import block, folder, merging

    chosen = with_units(parse_config(config) or PRESETS["default"], unit)
    output = files.output_folder(output)
    exported = block.block(chosen)
    merged = merging.merge(folder.contents(exported), output)
    paths = files.write_all(output, merged.write)
    for path in merged.remove:
        path.unlink()

    source_hash = f"{exported.source_hash:08x}"
    rams = [path for path in paths if path.parent == output / "rams"]
    rows = [("module", "tilemac"), ("source_hash", source_hash)]
    rows += [("wrote", str(path)) for path in paths if path not in rams]
    rows += [("wrote", f"{len(rams)} kinds of memory in {output / 'rams'}")]
    kept = [output / name for name in merged.keep]
    rows += [("kept", f"{path}, which is your own; move it to get tilemac's") for path in kept]
    result = {"module": "tilemac", "source_hash": source_hash, "version": folder.VERSION}
    report.show(result | {"files": paths, "kept": kept}, report.table(rows), as_json)
