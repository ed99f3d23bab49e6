"""The operators that the host computes. Each takes one array, and its step's attributes."""

from collections.abc import Callable, Sequence

import numpy as np

from ..plan import HostStep
from .scaling import rescale, round_away
from .softmax import softmax
from .tables import in_float32


def _saturated(values: np.ndarray, dtype: str | np.dtype) -> np.ndarray:
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _quantize(x: np.ndarray, scale: float, zero: int, dtype: str) -> np.ndarray:
    if np.isnan(x).any():
        raise ValueError("an input holds NaN, which the model's QUANTIZE has no integer for")
    with np.errstate(over="ignore"):
        return _saturated(round_away(x / np.float32(scale)) + zero, dtype)


def _dequantize(x: np.ndarray, scale: float, zero: int) -> np.ndarray:
    return ((x.astype(np.float64) - zero) * scale).astype(np.float32)


def _softmax(x: np.ndarray, scale: float, dtype: str) -> np.ndarray:
    if dtype != "float32":
        return softmax(x, scale, dtype)
    powers = in_float32(np.exp, (x - x.max(axis=-1, keepdims=True)) * np.float32(scale))
    # A running sum adds in the kernel's order.
    return powers / np.cumsum(powers, axis=-1)[..., -1:]


def _mean(
    x: np.ndarray, axes: tuple[int, ...], keep: bool, scale: tuple[int, int], zeros: tuple[int, int]
) -> np.ndarray:
    sums = (x.astype(np.int64) - zeros[0]).sum(axis=axes, keepdims=keep)
    return _saturated(rescale(sums, *scale) + zeros[1], x.dtype)


def _rescale(
    sums: np.ndarray, scales: np.ndarray, zero: int, low: int, high: int, dtype: str
) -> np.ndarray:
    """The end of a dense layer whose scale no 31-bit multiplier can stand for."""
    return np.clip(round_away(sums * scales) + zero, low, high).astype(dtype)


def _reshape(x: np.ndarray, to: tuple[int, ...]) -> np.ndarray:
    return x.reshape(to)


_KERNELS: dict[str, Callable[..., np.ndarray]] = {
    "DEQUANTIZE": _dequantize,
    "MEAN": _mean,
    "QUANTIZE": _quantize,
    "RESCALE": _rescale,
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
}


def kernel(step: HostStep) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
    """The function from the step's inputs to its outputs."""
    if step.op not in _KERNELS:
        raise ValueError(f"the host has no kernel for TFLite's {step.op}")
    return lambda x: [np.asarray(_KERNELS[step.op](x, **step.attributes))]
