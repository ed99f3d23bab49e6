"""`tilemac debug`."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..tools.shape_text import parse_shape
from .options import ConfigOption, DeviceOption, ShapeOption, UnitOption, parse_config

if TYPE_CHECKING:
    from ..tools.debug.shell import Line

_PROMPT = "(tilemac) "


def debug(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[A B | RECORDING]", help="Operands, or a recording.zip."),
    ] = None,
    shape: ShapeOption = None,
    lockstep: Annotated[
        bool, typer.Option("--lockstep", help="Stop where the RTL and the model first differ.")
    ] = False,
    execute: Annotated[
        list[str] | None,
        typer.Option(
            "--execute", "-x", metavar="COMMAND", help="A command to run; repeat for more."
        ),
    ] = None,
    script: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Commands to run, one to a line.")
    ] = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
    unit: UnitOption = None,
) -> None:
    """Step through a run's commands. Exit with 1 after a fault, a difference or a bad result."""
    from ..runtime.opening import default_uri
    from ..tools import replay
    from ..tools.config_text import config_with_units, load_units
    from ..tools.debug import run
    from ..tools.operands import random_operands
    from ..tools.recording import Recording
    from .arrays.formats import names_an_array
    from .arrays.reading import read_array

    inputs, size, uri = inputs or [], parse_config(config), device or default_uri()
    if shape and not inputs:
        work = run.product(*random_operands(*parse_shape(shape)))
    elif len(inputs) == 2 and not shape:
        work = run.product(*map(read_array, inputs))
    elif len(inputs) == 1 and not shape and not names_an_array(inputs[0]):
        recording = Recording.load(inputs[0].expanduser())
        if size and not size.matches(recording.config):
            raise ValueError(f"{inputs[0]} was recorded on {recording.config}; leave out --config")
        replay.provide_units(recording, unit)
        work, size, uri = (
            run.recorded(recording),
            recording.config,
            replay.target(recording, device),
        )
    else:
        raise ValueError("give one thing to debug: --shape M,N,K, two arrays, or a recording")
    if len(inputs) != 1:
        size = config_with_units(uri, size, load_units(unit))
    lines = _scripted(execute or [], script) if execute or script else _typed()
    if not run.debug(work, uri, size, lines, lockstep=lockstep):
        raise typer.Exit(1)


def _scripted(commands: list[str], script: Path | None) -> Iterator["Line"]:
    from ..compiler.tile.reader import read_text
    from ..tools.debug.shell import Line

    lines = [Line(text, f"-x {text!r}") for text in commands]
    if script:
        text = read_text(script)
        lines += [Line(line, f"{script}, line {n}") for n, line in enumerate(text.splitlines(), 1)]
    return map(_echo, lines)


def _typed() -> Iterator["Line"]:
    from ..tools.debug.shell import Line

    if not sys.stdin.isatty():
        for number, text in enumerate(sys.stdin, 1):
            yield _echo(Line(text.strip(), f"line {number}"))
        return
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # It gives `input` a history and line editing.
    print("`help` lists the commands, and an empty line steps.")
    with contextlib.suppress(EOFError):
        while True:
            yield Line(input(_PROMPT).strip() or "step")
    print()
    yield Line("quit")


def _echo(line: "Line") -> "Line":
    if line.text.strip():
        print(_PROMPT + line.text.strip())
    return line
