"""A schedule as a chart, in text and as SVG: a row for each kind of work on each line."""

from typing import Any, NamedTuple
from xml.sax.saxutils import escape

_ROW, _CELL, _LETTER = 20, 38, 7.3
_COLOURS = {"multiply": "#f2b661", "load": "#9fd0a8", "store": "#9fd0a8"}
_COLOURS |= {"read": "#c9b6e8", "write": "#c9b6e8"}


class _Chart(NamedTuple):
    title: str
    #: The cycles in which something starts or ends. Those between get no column.
    cycles: list[int]
    #: For each row's label, how many of its operations are at work in each column.
    rows: dict[str, list[int]]
    loops: set[str]


def _chart(region: dict[str, Any]) -> _Chart:
    steps = region["steps"]
    cycles = {0} | {s["cycle"] for s in steps} | {s["cycle"] + s["cycles"] - 1 for s in steps}
    chart = _Chart(_title(region), sorted(cycles), {}, set())
    for step in steps:
        label = f"line {step['line']}: {step['what']}"
        row = chart.rows.setdefault(label, [0] * len(cycles))
        for column, cycle in enumerate(chart.cycles):
            row[column] += step["count"] * (0 <= cycle - step["cycle"] < step["cycles"])
        if step["cycles"] > 1:
            chart.loops.add(label)
    return chart


def _title(region: dict[str, Any]) -> str:
    times = f"{region['iterations']:,} iterations, " if region["nesting"] else ""
    return (
        f"{region['name']} (line {region['line']}): {times}II {region['ii']:,}, "
        f"depth {region['depth']:,}"
    )


def as_text(regions: list[dict[str, Any]], columns: int = 100) -> str:
    """Each number is how many such operations run in that cycle. `=` is a loop at work."""
    lines = []
    for region in regions:
        chart = _chart(region)
        lines += ["", chart.title]
        if region["limit"]:
            lines.append(f"  Its II is no smaller because of this: {region['limit']}.")
        margin = max(map(len, ["cycle", *chart.rows])) + 3
        cell = len(str(max(chart.cycles[-1], *map(max, chart.rows.values()), 10))) + 1
        across = max((columns - margin) // cell, 8)
        for start in range(0, len(chart.cycles), across):
            part = slice(start, start + across)
            lines.append(
                "  cycle".ljust(margin) + "".join(f"{c:>{cell}}" for c in chart.cycles[part])
            )
            for label, row in chart.rows.items():
                marks = ["=" * cell if n and label in chart.loops else n or "." for n in row[part]]
                if any(row[part]):
                    lines.append(
                        f"  {label}".ljust(margin) + "".join(f"{m:>{cell}}" for m in marks)
                    )
    return "\n".join(lines[1:])


def as_svg(regions: list[dict[str, Any]]) -> str:
    """The same, with a line after each II cycles, where the next iteration starts."""
    charts = [_chart(region) for region in regions]
    left = 30 + _LETTER * max(len(label) for chart in charts for label in ["", *chart.rows])
    shapes, y = [], 0

    def text(x: float, words: object, style: str = "") -> None:
        shapes.append(f'<text x="{x:.0f}" y="{y - 6}" {style}>{escape(str(words))}</text>')

    for region, chart in zip(regions, charts, strict=True):
        y += _ROW + 10
        text(10, chart.title, 'font-weight="bold"')
        top, y = y, y + _ROW
        text(20, "cycle")
        for column, cycle in enumerate(chart.cycles):
            x = left + column * _CELL
            text(x + _CELL / 2, cycle, 'text-anchor="middle"')
            if column and cycle // region["ii"] != chart.cycles[column - 1] // region["ii"]:
                height = _ROW * (len(chart.rows) + 1)
                shapes.append(f'<path d="M{x:.0f} {top}v{height}" stroke="#888"/>')
        for label, row in chart.rows.items():
            y += _ROW
            text(20, label)
            colour = _COLOURS.get(label.split()[2], "#ccc" if label in chart.loops else "#a8c8ee")
            for column, count in enumerate(row):
                if count:
                    x, gap = left + column * _CELL, 0 if label in chart.loops else 2
                    box = f'x="{x + gap:.0f}" y="{y - _ROW + 2}" width="{_CELL - 2 * gap}"'
                    shapes.append(f'<rect {box} height="{_ROW - 4}" fill="{colour}"/>')
                    text(x + _CELL / 2, count if gap else "", 'text-anchor="middle"')
    widths = [max(left + _CELL * len(c.cycles), _LETTER * len(c.title)) for c in charts]
    size = f'width="{max(widths) + 20:.0f}" height="{y + 10}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px monospace">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
