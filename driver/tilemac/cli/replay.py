"""`tilemac replay`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from . import report
from .options import JsonOption, UnitOption


def replay(
    file: Annotated[Path, typer.Argument(help="The recording.zip that a failed test kept.")],
    device: Annotated[
        str | None, typer.Option(metavar="URI", help="By default, the recorded device.")
    ] = None,
    vcd: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a waveform.")] = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a failed test's command buffers again. Exit with 1 if one faults or a result differs."""
    from ..tools import replay as replaying
    from ..tools.recording import Recording

    recording = Recording.load(file.expanduser())
    replaying.provide_units(recording, unit)
    outcome = replaying.replay(recording, device, vcd)

    rows: list[list[object]] = [["submission", "context", "commands", "cycles", "fault"]]
    for number, submission in enumerate(outcome.submissions, 1):
        rows.append([number, *("-" if value is None else value for value in submission.values())])
    lines = [report.table(rows)]
    lines += [
        "after submission {after}, the {length:,} bytes at {address:#x} differ".format(**difference)
        for difference in outcome.differences
    ]
    same = outcome.reads - len(outcome.differences)
    lines.append(f"on {outcome.uri}, {same} of {outcome.reads} reads gave the recorded bytes")
    if not outcome.complete:
        lines.append("the recording was full before the test ended, so its last steps are missing")
    report.show(dataclasses.asdict(outcome), "\n".join(lines), as_json)
    if outcome.differences or any(submission["fault"] for submission in outcome.submissions):
        raise typer.Exit(1)
