"""`tilemac bench`."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated

import typer

import tilemac
from tilemac_build import progress

from . import files, report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config

ShapesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SHAPE]...",
        help="MxNxK, such as 35x700x512, or a group: square, deepbench, gpt2 or ragged. "
        "By default, every group.",
        show_default=False,
    ),
]
PlotOption = Annotated[
    Path | None,
    typer.Option("--plot", metavar="FILE", help="Draw a roofline, as .svg, .png or .pdf."),
]


def bench(
    shapes: ShapesArgument = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure int8 products, check them against NumPy, and compare each with its bound."""
    from ..tools.bench import roofline, table
    from ..tools.bench.measure import measure
    from ..tools.bench.shapes import GROUPS, parse_shapes

    wanted = parse_shapes(shapes or GROUPS)
    plot_format = plot.suffix[1:].lower() if plot else ""
    with contextlib.ExitStack() as stack:
        if plot:
            roofline.check_can_plot(plot_format)
            image = stack.enter_context(files.replacing(plot))
        opened = stack.enter_context(tilemac.open(device, config=parse_config(config)))
        rows = []
        with progress.task("Measuring", sum(shape.macs for _, shape in wanted)) as task:
            for group, shape in wanted:
                task.describe(f"Measuring {shape}")
                rows.append((group, measure(opened, shape)))
                task.advance(shape.macs)
                counted = rows[-1][1].cycles is not None
                if plot and not counted:
                    raise ValueError(f"{opened.uri} counts no cycles to plot; use --device sim")

        headings = table.HEADINGS if counted else table.ESTIMATE_HEADINGS
        cells = [headings, *(table.cells(measured) for _, measured in rows)]
        result = {
            "uri": opened.uri,
            "config": dataclasses.asdict(opened.config),
            "products": [table.record(*row) for row in rows],
        }
        title = f"{opened.uri}, {opened.config.rows} x {opened.config.cols} MACs, int8"
        report.show(result, f"{title}\n{report.table(cells, align=str.rjust)}", as_json)
        if plot:
            image.write(roofline.roofline(rows, opened.config, plot_format))
