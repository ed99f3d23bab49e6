"""From a recorded product to its page."""

import dataclasses

import numpy as np

from . import document, events, listings, program
from .program import Data
from .run import Run

_SCRIPTS = (
    *("state.js", "words.js", "ancestry.js", "matrices.js", "program.js", "control.js"),
    *("timeline.js", "bursts.js", "array.js", "result.js", "main.js"),
)
#: Of a larger matrix the page shows this many rows and columns.
_CORNER = 128
_CHECK = "assert np.array_equal(c, a.astype(np.int32) @ b.astype(np.int32))"


def describe(run: Run, call: list[str]) -> Data:
    """All that the views draw. `call` is the lines of Python that began the run."""
    steps = program.describe(run)
    # Sums of this depth stay far below 2**53, so float64 holds them exactly.
    expected = (run.a.astype(np.float64) @ run.b.astype(np.float64)).astype(np.int64)
    check: Data = {"expected": _corner(expected), "wrong": int(np.count_nonzero(run.c != expected))}
    # NumPy's own product stays in the operands' dtype, and so wraps.
    plain = expected.astype(np.result_type(run.a, run.b))
    check["plain"] = {"dtype": plain.dtype.name, "values": _corner(plain)}
    overview = {
        "call": listings.highlight("\n".join(call), "python"),
        "check": listings.highlight(_CHECK, "python"),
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
    """The page that draws what `describe` gave."""
    return document.render("page.html", "views.css", _SCRIPTS, data)


def _corner(values: np.ndarray) -> list[list[int]]:
    return values[:_CORNER, :_CORNER].tolist()


def _matrix(values: np.ndarray, pitch: int) -> Data:
    shape, dtype = values.shape, values.dtype.name
    return {"shape": shape, "dtype": dtype, "pitch": pitch, "values": _corner(values)}
