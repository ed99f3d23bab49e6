"""What to say when a kernel uses a name that the language lacks, such as one of Triton's."""

import difflib
from collections.abc import Sequence

from ..errors import CompileError
from .dtypes import NAMES
from .machine import is_running

_DTYPES = "float16 bfloat16 float64 int1 int64 uint16 uint32 uint64"
_ADVICE = {
    _DTYPES: f"a block's dtype is {NAMES}, and a dot sums in int32",
    "make_block_ptr advance": "there are no pointers: tl.load and tl.store take an array "
    "and a position, and mask its edges by themselves",
    "range static_range static_assert static_print device_print": "a kernel is plain Python, so "
    "use Python's own",
    "sin cos": "load its values from an array, or put it in a table for tl.lookup",
    "softmax": "write it with tl.max, tl.exp and tl.sum",
    "mean": "divide tl.sum by the count",
    "gelu": "it is x * (1 + tl.erf(x / 2**0.5)) / 2",
    "silu": "it is x * tl.sigmoid(x)",
    "math": "its functions are in the language itself, as tl.exp is",
    "floor ceil": "x.to(tl.int32) gives the nearest integer",
    "atomic_add atomic_max atomic_min": "programs run in order, so load, combine and store",
}


class _Missing(CompileError, AttributeError):
    """Both, so that `hasattr` works in a kernel."""


def missing(name: str, present: Sequence[str]) -> AttributeError:
    """The error for `tl.name`."""
    advice = [text for names, text in _ADVICE.items() if name in names.split()]
    advice += [f"did you mean tl.{near}?" for near in difflib.get_close_matches(name, present, 1)]
    message = "; ".join([f"tilemac.language has no {name}", *advice[:1]])
    return _Missing(message) if is_running() else AttributeError(message)
