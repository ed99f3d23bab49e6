"""`tilemac tools install`."""

import typer

from . import report
from .options import JsonOption

app = typer.Typer(no_args_is_help=True, help="Get the optional tools.")


@app.command()
def install(as_json: JsonOption = False) -> None:
    """Install Verilator and Icarus Verilog from conda-forge into the cache."""
    from tilemac_build import install, tools

    changed = install.install()
    found = [tools.verilator(), tools.icarus()]
    state = "installed" if changed else "already installed"
    text = report.table((state, tool.name, tool.version, tool.path) for tool in found)
    listed = [{"name": tool.name, "version": tool.version, "path": tool.path} for tool in found]
    report.show({"changed": changed, "tools": listed}, text, as_json)
