"""A custom unit that a traced function calls. It runs on the device, at any precision."""

from typing import Any

import numpy as np

from ...compiler.graph.nodes import DTYPES, TYPES
from ...compiler.vector.bounds import Bounds
from ..units import GraphUnit
from . import integers
from .tracer import Tracer, implements, step


@implements("unit")
def _call(x: Tracer, function: Any) -> Any:
    unit = GraphUnit.of(function)
    if not integers.is_integer(x.dtype):
        raise TypeError(
            f"{unit.spec.name} takes integers, and a fixed-point number as its bits, not {x.dtype}"
        )
    shape, given = unit.shape(x.shape), integers.of_dtype(x.dtype)
    clamp = unit.clamp(Bounds(*given))
    if x.dtype not in TYPES:
        if clamp and x.dtype.itemsize >= 4:
            x = np.clip(x, max(clamp[0], given.low), min(clamp[1], given.high))  # type: ignore[assignment]
            clamp = None
        if not clamp:  # It fits, and the socket gives back what int32 wraps.
            unit = unit._replace(overflow="wrap")
        x = x.astype(np.int8 if x.dtype.kind == "b" else np.int32)
    rows = x if x.shape else x.reshape(1)
    result = step("unit", [rows], shape or (1,), DTYPES[unit.result_type], unit=unit)
    result = result if shape else result.reshape(())
    is_wrapped = (unit.spec.output_bits, unit.spec.output_signed) == (32, False)
    return result.astype(np.uint32) if is_wrapped else result
