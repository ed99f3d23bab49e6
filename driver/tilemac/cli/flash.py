"""`tilemac flash`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from . import report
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


def flash(
    board: BoardOption,
    bitstream: Annotated[
        Path | None, typer.Argument(help="A bitstream to load. By default one is built.")
    ] = None,
    port: Annotated[
        str | None,
        typer.Option("--port", metavar="PORT", help="The serial port of the board to load."),
    ] = None,
    persistent: Annotated[
        bool,
        typer.Option("--persistent", help="Write the board's flash, which survives power-off."),
    ] = False,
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
    """Load a board with openFPGALoader, then test it through its serial port and any Ethernet."""
    from ..tools import flash as steps
    from ..tools import fpga

    ip = parse_address(link, address)
    chosen = fpga.load_board(board, config=parse_config(config), clock=clock, seed=seed, baud=baud)
    chosen = dataclasses.replace(chosen, config=with_units(chosen.config, unit))
    if ip:
        chosen.require_ethernet(bring_up=bring_up)
    port = port and port.strip().removeprefix("serial:")
    # A build takes minutes, so a missing programmer or a doubt is reported before it.
    steps.find_programmer(chosen)
    steps.one_of_several(chosen, port)
    if bitstream is None:
        file = fpga.build_bitstream(chosen, bring_up=bring_up, address=ip).bitstream
        if file is None:
            raise ValueError(
                f"{chosen.name} needs its vendor's tools. Run `tilemac build`, then the script "
                "that it writes, and give the bitstream to this command."
            )
    else:
        if unit or (config, clock, seed) != (None, None, None):
            raise ValueError("--unit, --config, --clock and --seed cannot change a given bitstream")
        file = bitstream.expanduser()
        if not file.is_file() or not file.stat().st_size:
            raise ValueError(f"the bitstream {file} is missing or empty")

    steps.program(chosen, file, port=port, persistent=persistent)
    port = steps.await_port(chosen, port)
    uri = steps.device_uri(chosen, port)
    target = "flash" if persistent else "SRAM"
    lines = [f"Loaded {file} into the {target} of {chosen.name}."]
    if bring_up:
        lines.append(steps.echo_test(port, chosen.baud))
    else:
        if chosen.sdram:
            lines.append(steps.sdram_test(uri, chosen))
        lines.append(steps.self_test(uri, None if bitstream else chosen.config))
        if ip:
            uri = steps.ethernet_uri(ip)
            lines.append(steps.ethernet_test(uri))
        lines.append(f"Use it with TILEMAC_DEVICE={uri}")
    result = {"board": chosen.name, "bitstream": file, "persistent": persistent, "port": port}
    report.show(result | {"uri": None if bring_up else uri}, "\n".join(lines), as_json)
