"""The Pareto plot: each Config's time against its area."""

import io
from collections.abc import Sequence
from typing import Any

from .table import Standing

#: The quickest Configs of the front, as many as the legend has room for.
_NAMED = 24


def pareto_plot(
    ranked: Sequence[Standing], *, board: str, sources: str, unit: str = "LUTs"
) -> bytes:
    """An SVG image. `sources` says where the figures came from."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Names are the user's, and a pair of dollar signs would otherwise start a formula.
    with rc_context({"svg.hashsalt": "tilemac", "svg.fonttype": "none", "text.parse_math": False}):
        figure = Figure(figsize=(10, 5), layout="constrained")
        axes = figure.subplots()
        front = [one for one in ranked if one.pareto]
        grey = {"color": "0.6", "linestyle": ""}
        kinds: list[tuple[str, list[Standing], dict[str, Any]]] = [
            ("Pareto front", front, {"color": "C0", "marker": "o", "drawstyle": "steps-pre"}),
            ("fits", [o for o in ranked if o.fits and not o.pareto], grey | {"marker": "o"}),
            ("does not fit", [one for one in ranked if not one.fits], grey | {"marker": "x"}),
        ]
        for label, members, style in kinds:
            if members:
                sizes, times = zip(*((one.size, one.microseconds) for one in members), strict=True)
                axes.plot(sizes, times, label=label, **style)
        for number, one in enumerate(front[:_NAMED], 1):
            place = (one.size, one.microseconds)
            axes.annotate(str(number), place, (5, 4), textcoords="offset points", size=8)
            axes.plot([], [], " ", label=f"{number}: {one.config}")

        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:,.6g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:,.6g}" if f"{y:e}"[0] in "235" else "")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.margins(x=0.05, y=0.1)
        axes.set_title(f"Configs on {board}\n{sources}", size=10)
        axes.set_xlabel(unit)
        axes.set_ylabel("Microseconds for one run of each workload, at Fmax")
        axes.grid(color="0.9")
        if ranked:
            figure.legend(loc="outside right upper", fontsize=8)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
