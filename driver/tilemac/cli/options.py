"""Options that several commands share."""

import enum
from ipaddress import IPv4Address
from typing import Annotated

import typer

from tilemac_spec.config import PRESETS

from ..tools.config_text import parse_config as parse_config
from ..tools.config_text import with_units as with_units

DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device", metavar="URI", help="The device. By default $TILEMAC_DEVICE, or else sim."
    ),
]
ConfigOption = Annotated[
    str | None,
    typer.Option(
        "--config",
        metavar="NAME",
        help=f"A preset ({', '.join(PRESETS)}), with any changes after it: tiny,rows=8,cols=8.",
    ),
]
ShapeOption = Annotated[
    str | None,
    typer.Option("--shape", metavar="M,N,K", help="Multiply random int8, M x K by K x N."),
]
MeanOption = Annotated[
    str | None,
    typer.Option(metavar="R,G,B", help="Subtract this from an image's pixels of 0 to 255."),
]
StdOption = Annotated[
    str | None,
    typer.Option(metavar="R,G,B", help="Then divide by this. One value serves all channels."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]

BoardOption = Annotated[
    str,
    typer.Option(
        "--board", metavar="NAME", help="A name from `tilemac boards`, or a board file of your own."
    ),
]
BringUpOption = Annotated[
    bool, typer.Option("--bring-up", help="Only a blinking LED and a UART echo, for a new board.")
]
ClockOption = Annotated[
    float | None, typer.Option("--clock", metavar="MHZ", help="The clock, if not the board's own.")
]
BaudOption = Annotated[
    int | None, typer.Option("--baud", help="The UART's rate, if not the board's own.")
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", help="The seed of place and route, if not the board's own.")
]
UnitOption = Annotated[
    list[str] | None,
    typer.Option(
        "--unit", metavar="FILE:FUNCTION", help="An hls.function as a custom unit. May be repeated."
    ),
]


class Link(enum.StrEnum):
    """How a host reaches a board."""

    SERIAL = "serial"
    ETHERNET = "ethernet"


LinkOption = Annotated[Link, typer.Option("--link", help="How the host reaches the board.")]
AddressOption = Annotated[
    str | None,
    typer.Option("--address", metavar="IP", help="The board's IPv4 address, for --link ethernet."),
]


def parse_address(link: Link, text: str | None) -> IPv4Address | None:
    """The address that `--link` and `--address` give a board, or None for the serial link alone."""
    if link == Link.SERIAL:
        if text is not None:
            raise ValueError("--address needs --link ethernet")
        return None
    if text is None:
        raise ValueError(
            "--link ethernet needs --address: a free one in your network, such as 192.168.1.50"
        )
    try:
        address = IPv4Address(text.strip())
    except ValueError as error:
        raise ValueError(f"--address must look like 192.168.1.50: {error}") from None
    if address.is_loopback or address.is_multicast or address.is_reserved or not address.packed[0]:
        raise ValueError(f"no board can have the address {address}; take one in your network")
    return address
