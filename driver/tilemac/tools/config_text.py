"""A Config as it is typed in an option: a preset, with any changes, as in `tiny,rows=8`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tilemac_spec.config import Config, resolve_config
from tilemac_spec.custom import UnitSpec

_SWITCHES = {"true": "1", "false": "0"}


def parse_config(text: str | None) -> Config | None:
    """The Config that a `--config` value stands for."""
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    base = resolve_config("default" if "=" in parts[0] else parts.pop(0))
    known = [field.name for field in dataclasses.fields(Config) if field.name != "units"]
    changes: dict[str, Any] = {}
    for part in filter(None, parts):
        name, _, value = (word.strip() for word in part.partition("="))
        if name not in known:
            raise ValueError(f"--config has no parameter {name!r}; it has {', '.join(known)}")
        try:
            changes[name] = int(_SWITCHES.get(value.lower(), value))
        except ValueError:
            raise ValueError(f"--config needs a whole number for {name}, not {value!r}") from None
    try:
        return dataclasses.replace(base, **changes)
    except TypeError as error:
        raise ValueError(str(error)) from None


def with_units(config: Config, targets: Sequence[str] | None) -> Config:
    """`config` with the custom units that `--unit` names, which are compiled now."""
    return dataclasses.replace(config, units=load_units(targets)) if targets else config


def config_with_units(
    uri: str, config: Config | None, units: tuple[UnitSpec, ...]
) -> Config | None:
    """What to ask of a device that must have these units. With no `config`, a board has its own."""
    from ..runtime.opening import built_to_order
    from ..transport import Uri

    if units and config is None and (board := Uri.parse(uri).options.get("board")):
        from tilemac_hw.boards.board import find_board

        config = find_board(board).config
    if not units or (config is None and not built_to_order(uri)):
        return config
    return dataclasses.replace(config or Config(), units=units)


def load_units(targets: Sequence[str] | None) -> tuple[UnitSpec, ...]:
    """Compile the custom units that `--unit` names."""
    if not targets:
        return ()
    from ..transport.units import describe
    from .hls.loading import load_function

    return tuple(dict.fromkeys(describe(load_function(target)) for target in targets))
