"""From a recorded run to one HTML file."""

import dataclasses
import json
import string
from pathlib import Path

import numpy as np

from . import events, listings, program
from .program import Data
from .run import Run

WEB = Path(__file__).parent / "web"
_STYLES = ("page.css", "views.css")
#: They become one module, in this order.
_SCRIPTS = (
    *("dom.js", "state.js", "ancestry.js", "matrices.js", "program.js", "control.js"),
    *("timeline.js", "array.js", "result.js", "main.js"),
)
#: Of a larger matrix the page shows this many rows and columns.
_CORNER = 128


def describe(run: Run, call: list[str]) -> Data:
    """All that the views draw. `call` is the lines of Python that began the run."""
    steps = program.describe(run)
    # Sums of this depth stay far below 2**53, so float64 holds them exactly.
    expected = (run.a.astype(np.float64) @ run.b.astype(np.float64)).astype(np.int64)
    check = {"expected": _corner(expected), "wrong": int(np.count_nonzero(run.c != expected))}
    overview = {
        "call": listings.highlight("\n".join(call), "python"),
        "config": dataclasses.asdict(run.config),
        **{name: getattr(run, name) for name in ("length", "window", "cycles", "utilization")},
        "matrices": {
            "a": _matrix(run.a, run.problem.a_pitch),
            "b": _matrix(run.b, run.problem.b_pitch),
            "c": _matrix(run.c, run.problem.c_pitch) | check,
        },
    }
    return overview | steps | events.describe(run, steps["commands"]) | listings.describe(run)


def render(data: Data) -> str:
    """The page, with its styles, its scripts and `data` inside it."""

    def read(*names: str) -> str:
        return "\n".join((WEB / name).read_text(encoding="utf-8") for name in names)

    # With no "<" left in it, no string can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    template = string.Template(read("page.html"))
    return template.substitute(style=read(*_STYLES), script=read(*_SCRIPTS), run=text)


def _corner(values: np.ndarray) -> list[list[int]]:
    return values[:_CORNER, :_CORNER].tolist()


def _matrix(values: np.ndarray, pitch: int) -> Data:
    shape, dtype = values.shape, values.dtype.name
    return {"shape": shape, "dtype": dtype, "pitch": pitch, "values": _corner(values)}
