"""The host's part of a traced function. Each step is the NumPy call that it is named after."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..plan import HostStep
from .special import normal_cdf

#: The steps that are not `np.<op>(*inputs, **attributes)`.
_OTHERS: dict[str, Callable[..., Any]] = {
    "astype": lambda x, dtype: x.astype(dtype),
    "concatenate": lambda *parts, axis: np.concatenate(parts, axis),
    "reshape": lambda x, shape: x.reshape(shape),
    "slice": lambda x, ranges: x[as_slices(ranges)],
    "normal_cdf": normal_cdf,
}


def as_slices(ranges: Sequence[range]) -> tuple[slice, ...]:
    """The slices that take these indices of each axis."""
    return tuple(slice(it.start, it.stop if it.stop >= 0 else None, it.step) for it in ranges)


def evaluate(op: str, *inputs: Any, **attributes: Any) -> np.ndarray:
    """One step's result."""
    return np.asarray((_OTHERS.get(op) or getattr(np, op))(*inputs, **attributes))


def kernel(step: HostStep) -> Callable[..., Sequence[np.ndarray]]:
    """The function that a host stage calls."""
    return lambda *inputs: [evaluate(step.op, *inputs, **step.attributes)]
