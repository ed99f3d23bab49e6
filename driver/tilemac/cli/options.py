"""Options that several commands share."""

from typing import Annotated

import typer

from tilemac_spec.config import PRESETS

from ..tools.config_text import parse_config as parse_config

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
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
