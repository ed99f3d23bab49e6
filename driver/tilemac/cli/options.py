"""Options that several commands share."""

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
