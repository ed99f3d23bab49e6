"""`tilemac profile`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from . import files, report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config


def profile(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="A Python script.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGUMENTS]", help="The script's own.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The trace, for Perfetto.")
    ] = Path("trace.json"),
    device: DeviceOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a script, say what limits its work on the device, and write a trace."""
    from ..runtime.profiling import perfetto
    from ..runtime.profiling.profile import Profile
    from ..tools.profiling import Profiler

    script, output = script.expanduser(), output.expanduser().absolute()
    if output.exists() and output.samefile(script):
        raise ValueError(f"the trace would overwrite the script {script}; choose another -o")
    profiler = Profiler(device, parse_config(config))
    traces: list[perfetto.Traced] = []
    with contextlib.suppress(_NoTrace), files.replacing(output) as file:
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            status = profiler.run(script, arguments or [])
        traces = [each.traced for each in profiler.meters if each.traced]
        if not traces:
            raise _NoTrace
        file.write(perfetto.encode(traces))
    if not profiler.meters:
        if status:
            raise typer.Exit(status)
        raise ValueError(f"{script} opened no device, so there is nothing to profile")

    parts = [f"{each.uri}: {Profile(each).summary()}" for each in profiler.meters]
    if traces:
        parts.append(f"Wrote {output}, which opens at https://ui.perfetto.dev")
    else:
        parts.append("No trace was written: only `sim`, with no `board`, can see inside itself.")
    summaries = [{"uri": each.uri} | each.summary() for each in profiler.meters]
    result = {"trace": output if traces else None, "devices": summaries}
    report.show(result, "\n\n".join(parts), as_json)
    raise typer.Exit(status)


class _NoTrace(Exception):
    """Leaves the output as it was."""
