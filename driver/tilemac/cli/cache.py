"""`tilemac cache list`, `warm` and `prune`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

import tilemac

from . import report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config

if TYPE_CHECKING:
    from tilemac_build.cache import Entry

app = typer.Typer(no_args_is_help=True, help="Look after the cache of builds.")

_DAY_SECONDS = 24 * 60 * 60


@app.command("list")
def list_entries(as_json: JsonOption = False) -> None:
    """List the builds, the most recently used first."""
    from tilemac_build import cache

    entries = cache.entries()
    rows = [
        (
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used)),
            report.binary_size(entry.nbytes),
            entry.path.name,
            entry.label if entry.intact else "damaged: it will be built again",
        )
        for entry in entries
    ]
    text = f"{_total(entries)} in {cache.root()}\n{report.table(rows)}".rstrip()
    report.show({"root": cache.root(), "entries": list(map(vars, entries))}, text, as_json)


@app.command()
def warm(
    device: DeviceOption = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Build a device's simulator and firmware now, so that opening it later is quick."""
    with tilemac.open(device, config=parse_config(config)) as opened:
        report.show({"uri": opened.uri}, f"{opened.uri} is ready", as_json)


@app.command()
def prune(
    days: Annotated[
        int,
        typer.Option(min=0, max=36500, help="Keep builds used within so many days; 0 keeps none."),
    ] = 30,
    as_json: JsonOption = False,
) -> None:
    """Remove old and damaged builds. Installed tools stay."""
    from tilemac_build import cache

    removed = cache.prune(days * _DAY_SECONDS)
    report.show({"removed": list(map(vars, removed))}, f"removed {_total(removed)}", as_json)


def _total(entries: list["Entry"]) -> str:
    size = report.binary_size(sum(entry.nbytes for entry in entries))
    return f"{len(entries)} build{'s' * (len(entries) != 1)}, {size}"
