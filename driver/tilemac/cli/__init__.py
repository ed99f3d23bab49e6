"""The `tilemac` command. Each command imports what it needs when it runs, so `--help` is quick."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tilemac
from tilemac_build import BuildError
from tilemac_build.tools import is_32_bit_arm, missing_package_text

from . import (
    asic,
    asm,
    bench,
    boards,
    build,
    cache,
    compile,
    debug,
    demo,
    doctor,
    explain,
    flash,
    generate,
    hls,
    info,
    matmul,
    profile,
    quantize,
    replay,
    run,
    serve,
    sweep,
    tools,
    verilog,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(matmul.matmul)
app.command()(run.run)
app.command()(quantize.quantize)
app.command()(generate.generate)
app.command()(bench.bench)
app.command()(profile.profile)
app.command()(debug.debug)
app.command()(explain.explain)
app.command()(compile.compile)
app.command()(asm.asm)
app.command()(asm.disasm)
app.command()(info.info)
app.command()(verilog.verilog)
app.command()(asic.asic)
app.command()(hls.hls)
app.command()(boards.boards)
app.command()(build.build)
app.command()(flash.flash)
app.command()(serve.serve)
app.command()(sweep.sweep)
app.command()(replay.replay)
app.command()(doctor.doctor)
app.add_typer(cache.app, name="cache")
app.add_typer(tools.app, name="tools")

#: What bad input or a bad machine can cause. Anything else is a bug, and keeps its traceback.
_EXPECTED = (tilemac.TilemacError, BuildError, ValueError, TypeError, OSError, MemoryError)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tilemac {tilemac.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A matrix accelerator and its whole software stack, from NumPy to RTL."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 1 if it failed, 2 if it was mistyped, 130 on Ctrl-C."""
    if hasattr(sys.stdout, "reconfigure"):
        # A file's name need not be valid in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="tilemac")
    except _EXPECTED as error:
        if os.environ.get("TILEMAC_TRACEBACK"):
            raise
        print(f"tilemac: error: {_explain(error)}", file=sys.stderr)
        sys.exit(1)
    except ModuleNotFoundError as error:
        if not is_32_bit_arm() or os.environ.get("TILEMAC_TRACEBACK"):
            raise
        print(f"tilemac: error: {missing_package_text(str(error.name))}", file=sys.stderr)
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
