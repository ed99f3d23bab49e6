"""The tile language: what a `@tilemac.jit` kernel calls. Import it as `tl`.

A kernel is ordinary Python that runs once for each program of its grid. Its numbers are plain
numbers, so loops and branches need no compiler. Only blocks are special. Read in this order:

    block, functions, arrays    check each operation, and hand it to the program's `machine`
    interpreter                 the machine that computes on NumPy
    tracing/                    the machine that writes the tile IR
    jit, plan, running          a launch: compile for the device, bind the arrays, submit
    autotune
"""

from .arrays import load, store
from .block import Block
from .dtypes import float32, int8, int16, int32, uint8
from .elementary import erf, exp, exp2, log, log2, rsqrt, sigmoid, sqrt, tanh
from .functions import (
    abs,
    apply,
    arange,
    argmax,
    argmin,
    clamp,
    dot,
    full,
    lookup,
    max,
    maximum,
    min,
    minimum,
    requantize,
    sum,
    trans,
    where,
    zeros,
)
from .machine import num_programs, program_id
from .missing import missing as _missing
from .scalars import cdiv, constexpr, fixed_point

__all__ = [
    "Block",
    "abs",
    "apply",
    "arange",
    "argmax",
    "argmin",
    "cdiv",
    "clamp",
    "constexpr",
    "dot",
    "erf",
    "exp",
    "exp2",
    "fixed_point",
    "float32",
    "full",
    "int8",
    "int16",
    "int32",
    "load",
    "log",
    "log2",
    "lookup",
    "max",
    "maximum",
    "min",
    "minimum",
    "num_programs",
    "program_id",
    "requantize",
    "rsqrt",
    "sigmoid",
    "sqrt",
    "store",
    "sum",
    "tanh",
    "trans",
    "uint8",
    "where",
    "zeros",
]


def __getattr__(name: str) -> object:
    raise _missing(name, __all__)


def __dir__() -> list[str]:
    return __all__
