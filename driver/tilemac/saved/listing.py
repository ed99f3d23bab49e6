"""A saved program as text."""

from collections.abc import Iterator

from tilemac_spec.config import PRESETS, Config

from ..compiler.assembly import commands_text, records_of
from ..compiler.tile.reader import is_name
from .contents import SavedKernel, SavedModel


def config_name(config: Config) -> str:
    """As `--config` takes it: the nearest preset, and its changes."""

    def spelled(name: str) -> list[str]:
        preset = vars(PRESETS[name])
        changes = ((key, value) for key, value in vars(config).items() if value != preset[key])
        return [name, *(f"{key}={int(value)}" for key, value in changes if key != "units")]

    shortest = min(map(spelled, PRESETS), key=len)
    return ",".join(shortest)


def program_text(body: SavedKernel | SavedModel, config: Config | None) -> str:
    """The portable part, or with a Config, the saved commands for that."""
    saved = {config_name(build.config): build for build in body.builds}
    if config is None:
        head = f"# Has commands for: {'; '.join(saved) or 'no Config'}\n"
        text = head + "\n".join(_portable(body))
    elif (name := config_name(config)) in saved:
        text = "\n".join(_commands(body, saved[name].config))
    else:
        raise ValueError(f"it has no commands for {name}, only for {'; '.join(saved) or 'none'}")
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def _portable(body: SavedKernel | SavedModel) -> Iterator[str]:
    if isinstance(body, SavedKernel):
        for number, text in enumerate(body.variants, 1):
            yield f"# Variant {number} of {len(body.variants)}\n{text.decode(errors='replace')}"
        return
    yield from (f"input {port}" for port in body.inputs)
    for step in body.plan.steps:
        yield f"{step.where} {step.op} {step.name!r}: {step.inputs} -> {step.outputs}"
    yield from (f"output {port}" for port in body.outputs)
    yield ""


def _commands(body: SavedKernel | SavedModel, config: Config) -> Iterator[str]:
    if isinstance(body, SavedKernel):
        names = {p.slot: p.name for p in body.parameters if is_name(p.name)}
        programs = [build.program for build in body.builds if build.config == config]
    else:
        names = {0: "activations", 1: "constants"}
        graphs = (graph for b in body.builds if b.config == config for graph in b.graphs)
        programs = [segment.program for graph in graphs for segment in graph.segments]
    for number, program in enumerate(programs, 1):
        text = commands_text(records_of(program.commands), names, config)
        yield f"# Submission {number} of {len(programs)}\n{text}"
