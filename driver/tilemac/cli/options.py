"""Options that several commands share."""

import dataclasses
from typing import Annotated

import typer

from tilemac_spec.config import PRESETS, Config, resolve_config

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


def parse_config(text: str | None) -> Config | None:
    """The Config that a `--config` value stands for."""
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    base = resolve_config("default" if "=" in parts[0] else parts.pop(0))
    known = [field.name for field in dataclasses.fields(Config)]
    changes = {}
    for part in filter(None, parts):
        name, _, value = (word.strip() for word in part.partition("="))
        if name not in known:
            raise ValueError(f"--config has no parameter {name!r}; it has {', '.join(known)}")
        try:
            changes[name] = int(value)
        except ValueError:
            raise ValueError(f"--config needs a whole number for {name}, not {value!r}") from None
    return dataclasses.replace(base, **changes)
