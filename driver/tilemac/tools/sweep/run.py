"""A whole sweep, from its space to a row for each point."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

from tilemac_build import cache, progress

from . import cluster, figures
from .journal import Journal
from .space import File, Space

JOURNAL = "journal.jsonl"


class Outcome(NamedTuple):
    """A row for each Config on each workload, and how many of them needed no new work."""

    rows: list[dict[str, Any]]
    resumed: int


def run_sweep(
    space: Space, folder: Path, *, scheduler: str | None = None, workers: int | None = None
) -> Outcome:
    """Find every figure that the journal in `folder` lacks. Those that failed are tried again."""
    tasks: dict[str, cluster.Task] = {}

    @functools.cache
    def digest(subject: Any) -> str:
        return cache.digest(repr(subject), subject.content if isinstance(subject, File) else b"")

    def plan(task: cluster.Task) -> str:
        what = repr((task.function.__name__, task.parameters, task.method))
        key = cache.digest(figures.code_digest(), what, *map(digest, task.subjects))[:24]
        tasks[key] = task
        return key

    points, chip = [], space.chip
    size_up, target = (figures.cell_area, chip.liberty) if chip else (figures.area, space.board)
    # Any other board has the reference memory, so its cycles serve for all of them.
    with_sdram = [space.board] if not chip and figures.find_board(space.board).sdram else []
    for design in space.designs:
        area = plan(cluster.Task(size_up, design.parameters, space.area, (target,)))
        for load in space.workloads:
            subjects = load.what, *with_sdram
            cycles = plan(cluster.Task(figures.cycles, design.parameters, space.cycles, subjects))
            names = {"config": design.name, "workload": load.name}
            points.append((names | design.parameters, (area, cycles)))

    journal = Journal(folder / JOURNAL)
    resumed = sum(all(map(journal.succeeded, keys)) for _, keys in points)
    if missing := {key: task for key, task in tasks.items() if not journal.succeeded(key)}:
        count = min(workers or os.cpu_count() or 1, len(missing))
        with progress.task("Sweeping", len(tasks)) as bar:
            bar.advance(len(tasks) - len(missing))
            with cluster.connected(scheduler, count) as client:
                for key, found in cluster.results(client, missing):
                    journal.add(key, found)
                    bar.advance()

    rows = []
    for row, keys in points:
        area_figures, cycle_figures = (journal.found[key] for key in keys)
        errors = (found["error"] for found in (area_figures, cycle_figures) if "error" in found)
        if chip and "error" not in area_figures:
            um2 = area_figures["cell_um2"] + area_figures["ram_bits"] * chip.ram_um2_per_bit
            row = row | {"area_um2": round(um2, 1), "fits": um2 <= chip.most_mm2 * 1e6}
        rows.append(
            row | area_figures | cycle_figures | {"error": "; ".join(dict.fromkeys(errors))}
        )
    return Outcome(rows, resumed)
