"""The dtypes that a kernel can hold."""

from typing import Any

import numpy as np

from ..compiler.tile.ir import Type
from ..compiler.vector.bounds import FLAG, Bounds
from ..errors import CompileError

int8, uint8, int16, int32, float32 = map(np.dtype, ("int8", "uint8", "int16", "int32", "float32"))

#: The narrowest first.
TYPES: dict[np.dtype, Type] = {
    int8: Type.INT8,
    uint8: Type.UINT8,
    int16: Type.INT16,
    int32: Type.INT32,
    np.dtype(bool): Type.UINT8,
    float32: Type.FLOAT32,
}
#: Only the bounds of integers mean anything.
BOUNDS = {dtype: Bounds(*type.limits) for dtype, type in TYPES.items()} | {np.dtype(bool): FLAG}
NAMES = "int8, uint8, int16, int32, float32 or bool"


def checked(dtype: Any) -> np.dtype:
    """The dtype that a `dtype=` argument names."""
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or found not in TYPES:
        raise CompileError(f"a block's dtype is {NAMES}, not {found or repr(dtype)}")
    return found


def holding(bounds: Bounds, *preferred: np.dtype) -> np.dtype:
    """The first preferred dtype that holds these values, or else the narrowest."""
    return next(dtype for dtype in (*preferred, *TYPES) if bounds.within(BOUNDS[dtype]))
