"""`tilemac build`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from . import files, report
from .options import (
    AddressOption,
    BaudOption,
    BoardOption,
    BringUpOption,
    ClockOption,
    ConfigOption,
    JsonOption,
    Link,
    LinkOption,
    SeedOption,
    UnitOption,
    parse_address,
    parse_config,
    with_units,
)

_RESOURCE_NAMES = {
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "multipliers": "multipliers",
    "block_rams": "block RAMs",
}


def build(
    board: BoardOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    bring_up: BringUpOption = False,
    config: ConfigOption = None,
    clock: ClockOption = None,
    seed: SeedOption = None,
    baud: BaudOption = None,
    link: LinkOption = Link.SERIAL,
    address: AddressOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a bitstream for a board, and report its size and speed."""
    from ..tools import fpga

    ip = parse_address(link, address)
    chosen = fpga.load_board(board, config=parse_config(config), clock=clock, seed=seed, baud=baud)
    chosen = dataclasses.replace(chosen, config=with_units(chosen.config, unit))
    folder = output.expanduser()
    # A build takes minutes, so a folder that cannot be written is reported before it.
    folder.mkdir(parents=True, exist_ok=True)
    with files.replacing(folder / "report.json") as report_file:
        built = fpga.build_bitstream(chosen, bring_up=bring_up, address=ip)
        for path in built.files:
            with files.replacing(folder / path.name) as copy:
                copy.write(path.read_bytes())
        result = built.report | {"bitstream": built.bitstream and built.bitstream.name}
        report_file.write(json.dumps(result, indent=2).encode() + b"\n")

    if built.bitstream is None:
        text = f"Wrote untested sources for {chosen.name} to {folder}. Read UNTESTED.txt there."
    else:
        text = report.table([("bitstream", folder / built.bitstream.name), *_rows(result)])
    report.show(result, text, as_json)


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    path, clock = result["critical_path"], result["clock_mhz"]
    rows = [("part", f"{result['part']}, seed {result['seed']}")]
    if result["macs"]:
        rows.append(("array", f"{result['macs']} MACs, {result['macs'] * clock / 500:.1f} GOPS"))
        lacks = [name for name in ("depthwise", "transpose") if not result["config"][name]]
        rows.append(("built without", ", ".join(lacks)))
    if result["address"]:
        rows.append(("Ethernet", f"udp:{result['address']}; Fmax {result['rmii_fmax_mhz']:g} MHz"))
    rows += [
        ("clock", f"{clock:g} MHz; Fmax {result['fmax_mhz']:g} MHz"),
        ("core clock", f"{clock / 2:g} MHz; Fmax {result['core_fmax_mhz']:g} MHz"),
        ("critical path", f"{path['from']} to {path['to']}"),
        ("", f"{path['logic_ns']} ns of logic, {path['routing_ns']} ns of routing"),
    ]
    for kind, count in result["resources"].items():
        rows.append((_RESOURCE_NAMES[kind], f"{count['used']:,} of {count['available']:,}"))
    return [*rows, ("build time", f"{result['build_seconds']} s")]
