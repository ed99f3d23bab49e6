"""The roofline plot: each product's speed against the limits that its shape sets."""

import importlib.util
import io
from collections.abc import Sequence

import numpy as np

from tilemac_spec.config import Config

from ...errors import ToolchainError
from .measure import Measurement
from .shapes import Shape

FORMATS = ("svg", "png", "pdf")
_MARKERS = "os^Dv"


def check_can_plot(file_format: str) -> None:
    """Raise now what `roofline` would raise, before any time is spent on measuring."""
    if file_format not in FORMATS:
        endings = ", ".join(f".{known}" for known in FORMATS)
        raise ValueError(f"a plot's name must end in one of {endings}, not '.{file_format}'")
    if importlib.util.find_spec("matplotlib") is None:
        raise ToolchainError("plotting needs matplotlib: pip install matplotlib")


def _intensity(shape: Shape) -> float:
    """MACs for each byte that must cross the busier of the two memory channels."""
    return shape.macs / shape.channel_bytes


def roofline(rows: Sequence[tuple[str, Measurement]], config: Config, file_format: str) -> bytes:
    """An image of (group, measurement) pairs whose cycles were counted."""
    check_can_plot(file_format)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    peak = config.rows * config.cols
    ridge = peak / config.bus_bytes
    intensities = [ridge, *(_intensity(measured.shape) for _, measured in rows)]
    roof = np.array([min(intensities) / 1.5, ridge, max(intensities) * 1.5])
    label = f"bound: {config.bus_bytes} bytes and {peak} MACs a cycle"
    axes.loglog(roof, np.minimum(roof * config.bus_bytes, peak), base=2, color="0.3", label=label)

    for number, group in enumerate(dict.fromkeys(group for group, _ in rows)):
        points = [
            (measured.shape, _intensity(measured.shape), measured.shape.macs / measured.cycles)
            for its_group, measured in rows
            if its_group == group and measured.cycles
        ]
        _, xs, ys = zip(*points, strict=True)
        axes.scatter(xs, ys, marker=_MARKERS[number % len(_MARKERS)], alpha=0.7, label=group)
        for shape, x, y in points:
            if y < 0.7 * min(peak, x * config.bus_bytes):
                axes.annotate(str(shape), (x, y), (6, -3), textcoords="offset points", size=7)

    axes.set_title(f"int8 products on a {config.rows} x {config.cols} array")
    axes.set_xlabel("MACs per byte of the operands, or of the result if that is larger")
    axes.set_ylabel("MACs per cycle, doorbell to fence")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:g}")
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    axes.legend(loc="lower right")

    image = io.BytesIO()
    # Without a salt and with a date, the same figures would give another file each time.
    with rc_context({"svg.hashsalt": "tilemac", "svg.fonttype": "none"}):
        metadata = {"Date": None} if file_format == "svg" else None
        figure.savefig(image, format=file_format, dpi=130, metadata=metadata)
    return image.getvalue()
