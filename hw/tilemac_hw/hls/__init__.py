"""High-level synthesis: from a typed subset of Python to a pipelined Amaranth component.

Read the source in the order in which a function passes through it:

    language/   the types and directives, and what they mean in plain Python
    frontend/   runs the function's syntax tree on symbolic numbers, and refuses what it cannot
    ir/         the result: exact integer operations with their ranges, in nested loops
    passes/     turn buffers into streams, balance sums, split multiplies and trim widths
    schedule/   gives each operation a cycle, by modulo scheduling
    bind.py     gives each multiply a multiplier
    emit/       writes the datapath and its control in Amaranth
    report.py   says what was built

design.py takes a function through these, and unrolling.py again where its II needs that. region/
joins several designs by FIFOs. unit.py makes a custom unit of one.
"""

from .errors import HlsError
from .language.arrays import Array, table, zeros
from .language.directives import block, complete, cyclic
from .language.function import dataflow, function
from .language.operations import bits, concat, exp, reciprocal, sqrt
from .language.scalars import Fixed, Int, UFixed, UInt
from .language.statics import static
from .language.streams import Stream

__all__ = [
    "Array",
    "Fixed",
    "HlsError",
    "Int",
    "Stream",
    "UFixed",
    "UInt",
    "bits",
    "block",
    "complete",
    "concat",
    "cyclic",
    "dataflow",
    "exp",
    "function",
    "reciprocal",
    "sqrt",
    "static",
    "table",
    "zeros",
]
