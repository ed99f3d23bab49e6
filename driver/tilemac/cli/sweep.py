"""`tilemac sweep`."""

import dataclasses
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import TilemacError, ToolchainError
from . import files, report
from .options import JsonOption

if TYPE_CHECKING:
    from ..tools.sweep.space import Space
    from ..tools.sweep.table import Standing

#: Lines of each list in the text. The CSV file has them all.
_SHOWN = 20

SpaceArgument = Annotated[
    Path, typer.Argument(metavar="SPACE.toml", help="The Configs and the workloads to try.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="DIR", help="The folder to write. By default SPACE-results."
    ),
]
BoardOption = Annotated[
    str | None,
    typer.Option("--board", metavar="NAME", help="The board to fit, if not the file's own."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler to use."),
]
WorkersOption = Annotated[
    int | None,
    typer.Option("--workers", min=1, help="Local worker processes. By default one for each core."),
]


def sweep(
    space_file: SpaceArgument,
    output: OutputOption = None,
    board: BoardOption = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try many Configs on some workloads, and name the best that fits a board."""
    from ..tools.fpga.sizing import require_sizable
    from ..tools.sweep import figures, plot, run, table
    from ..tools.sweep.space import read_board, read_space

    if scheduler is not None and workers is not None:
        raise ValueError("--workers starts local workers, so it cannot go with --scheduler")
    if importlib.util.find_spec("matplotlib") is None:
        raise ToolchainError(
            "a sweep needs matplotlib; in tilemac's folder, run: pip install '.[sweep]'"
        )
    space = read_space(space_file)
    if board is not None:
        if space.chip:
            raise ValueError(f"{space_file} is for standard cells, so it takes no --board")
        space = dataclasses.replace(space, board=read_board(board, Path()))
    if space.chip:
        name, unit = report.printable(space.chip.liberty.name), "Area, um2"
    else:
        require_sizable(target := figures.find_board(space.board))
        name, unit = target.name, "LUTs"
    folder = (output or Path(f"{space_file.stem}-results")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)

    paths = {"csv": folder / "results.csv", "plot": folder / "pareto.svg"}
    with files.replacing(paths["plot"]) as image:
        with files.replacing(paths["csv"]) as csv_file:
            rows, resumed = run.run_sweep(space, folder, scheduler=scheduler, workers=workers)
            ranked = table.standings(rows)
            csv_file.write(table.as_csv(rows, ranked, name))
        image.write(plot.pareto_plot(ranked, board=name, sources=_sources(rows), unit=unit))

    best = next((one.config for one in ranked if one.fits), None)
    result = {"version": table.VERSION, "board": name, "best": best, "resumed": resumed}
    result |= paths | {"configs": list(map(dataclasses.asdict, ranked)), "points": rows}
    report.show(result, _text(result, ranked, unit, _cautions(space)), as_json)
    if all(row["error"] for row in rows):
        raise TilemacError(f"every point failed; {paths['csv']} gives each one's reason")


def _sources(rows: list[dict[str, Any]]) -> str:
    phrases = []
    for figure, column in [("cycles", "cycles"), ("area", "area"), ("Fmax", "fmax")]:
        used = {row[f"{column}_source"] for row in rows if f"{column}_source" in row}
        phrases.append(f"{figure}: {' or '.join(sorted(used)) or 'none'}")
    return "; ".join(phrases)


def _cautions(space: "Space") -> list[str]:
    if not space.chip:
        return []
    price = space.chip.ram_um2_per_bit
    rams = f"count as {price:g} um2 a bit" if price else "count as nothing; see ram_um2_per_bit"
    return [f"Wires are left out of the area and of Fmax. RAMs {rams}."]


def _text(result: dict[str, Any], ranked: list["Standing"], unit: str, cautions: list[str]) -> str:
    rows, board = result["points"], result["board"]
    failed = [row for row in rows if row["error"]]
    cells = [("Config", "Cycles", unit, "Fmax, MHz", "Microseconds", "")]
    for one in ranked[:_SHOWN]:
        note = "Pareto front" if one.pareto else "" if one.fits else "does not fit"
        counts = f"{one.cycles:,}", f"{one.size:,.0f}", f"{one.fmax_mhz:g}"
        cells.append((one.config, *counts, f"{one.microseconds:,.1f}", note))

    lines = [report.table(cells), f"Sources: {_sources(rows)}."] if ranked else []
    lines += cautions
    for row in failed[:_SHOWN]:
        reason = "".join(c for c in row["error"].splitlines()[0] if c.isprintable())
        lines.append(f"Failed: {row['config']} on {row['workload']}: {reason}")
    if hosted := sorted({row["workload"] for row in rows if row.get("host_operators")}):
        lines.append(f"Some operators of {', '.join(hosted)} run on the host, and are not timed.")
    lines += [
        f"Points: {len(rows)}, of which {len(failed)} failed and {result['resumed']} were kept "
        f"from an earlier run. Wrote {result['csv']} and {result['plot']}.",
        f"Best that fits {board}: {result['best']}"
        if result["best"]
        else f"No Config with all its figures fits {board}.",
    ]
    return "\n".join(lines)
