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
"""

from .errors import HlsError
from .language.arrays import Array, table, zeros
from .language.directives import block, complete, cyclic
from .language.function import function
from .language.scalars import Fixed, Int, UFixed, UInt

__all__ = [
    "Array",
    "Fixed",
    "HlsError",
    "Int",
    "UFixed",
    "UInt",
    "block",
    "complete",
    "cyclic",
    "function",
    "table",
    "zeros",
]
