"""What custom units compute, for a back end that has no gateware to run.

A Config only describes its units. Each description holds a hash of what the unit computes, so one
table can serve every device of the process.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemac_spec.custom import UnitSpec

#: From int64 of shape (n, inputs), each within the unit's input type, to integers of shape
#: (n, outputs). Only the low `output_bits` of each count.
UnitFunction = Callable[[np.ndarray], np.ndarray]

_functions: dict[UnitSpec, UnitFunction] = {}


def provide(unit: UnitSpec, function: UnitFunction) -> None:
    """Say what `unit` computes."""
    _functions[unit] = function


def describe(given: Any, *, afresh: bool = False) -> UnitSpec:
    """The description of an `hls.function`, whose Python is provided from now on.

    `afresh` compiles it again, in case a name that it uses has changed.
    """
    if isinstance(given, UnitSpec):
        return given
    if not hasattr(given, "as_unit"):
        raise TypeError(f"a custom unit is a function marked with @hls.function, not {given!r}")
    unit = given.as_unit(afresh=afresh)
    provide(unit.spec, unit.run)
    spec: UnitSpec = unit.spec
    return spec


def function_of(unit: UnitSpec) -> UnitFunction:
    """The function provided for `unit`."""
    if unit not in _functions:
        raise ValueError(
            f"the model cannot run the custom unit {unit.name}, since a Config only describes it; "
            "give its function to tm.open(units=...), or to --unit"
        )
    return _functions[unit]
