"""A saved program as text."""

from collections.abc import Iterator, Sequence

from tilemac_spec.config import PRESETS, Config

from ..compiler.assembly import commands_text, records_of
from ..compiler.executable import Executable, Role
from ..compiler.tile.reader import is_name
from .contents import Saved, SavedKernel, built_for

_NAMES = {Role.ARENA: "activations", Role.CONSTANTS: "constants"}


def config_name(config: Config) -> str:
    """A Config in the syntax of `--config`: the nearest preset, and its changes."""

    def spelled(name: str) -> list[str]:
        preset = vars(PRESETS[name])
        changes = ((key, value) for key, value in vars(config).items() if value != preset[key])
        return [name, *(f"{key}={int(value)}" for key, value in changes if key != "units")]

    shortest = min(map(spelled, PRESETS), key=len)
    return ",".join(shortest)


def program_text(body: Saved, config: Config | None) -> str:
    """The portable part, or with a Config, the saved commands for that."""
    saved = "; ".join(map(config_name, body.commands))
    if config is None:
        text = f"# Has commands for: {saved or 'no Config'}\n" + "\n".join(_portable(body))
    elif executables := built_for(body.commands, config):
        text = "\n".join(_commands(executables))
    else:
        raise ValueError(
            f"it has no commands for {config_name(config)}, only for {saved or 'none'}"
        )
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def _portable(body: Saved) -> Iterator[str]:
    if isinstance(body, SavedKernel):
        for number, text in enumerate(body.variants, 1):
            yield f"# Variant {number} of {len(body.variants)}\n{text.decode(errors='replace')}"
        return
    yield from (f"input {port}" for port in body.inputs)
    for step in body.plan.steps:
        yield f"{step.where} {step.op} {step.name!r}: {step.inputs} -> {step.outputs}"
    yield from (f"output {port}" for port in body.outputs)
    yield ""


def _commands(executables: Sequence[Executable]) -> Iterator[str]:
    for number, executable in enumerate(executables, 1):
        names = {slot.index: slot.name for slot in executable.slots if is_name(slot.name)}
        names |= {slot.index: _NAMES[slot.role] for slot in executable.slots if slot.role in _NAMES}
        if len(set(names.values())) < len(names):
            names = {}
        text = commands_text(records_of(executable.commands), names, executable.config)
        yield f"# Submission {number} of {len(executables)}\n{text}"
