"""The operators that the host computes. Each takes its step's arrays, and then its attributes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.tile.windows import Pair
from ..plan import HostStep
from . import cells
from .litert import Excerpt
from .scaling import ACTIVATIONS, rescale, round_away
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


def _quantize_batch(x: np.ndarray, asymmetric: bool, axes: int) -> list[np.ndarray]:
    """Integers less their zero point, and their scales: one for each item of the last `axes`."""
    if not np.isfinite(x).all():
        raise ValueError("a dynamic-range layer was given NaN or an infinity, which has no integer")
    over: dict[str, Any] = {"axis": tuple(range(-axes, 0)), "keepdims": True, "initial": 0}
    low, high = x.min(**over), x.max(**over)
    if not asymmetric:
        largest = np.where(low == high, 127, np.maximum(-low, high))
        return [np.clip(round_away(x * (127 / largest)), -127, 127).astype(np.int8), largest / 127]
    scale = np.where(low == high, 1, (high.astype(np.float64) - low) / 255)
    zero = np.clip(round_away(-128 - low / scale), -128, 127).astype(np.float32)
    scale = scale.astype(np.float32)
    steps = np.clip(round_away(zero + x * (1 / scale)), -128, 127)
    return [(steps - zero).astype(np.int16), scale]


def _dequantize_sums(
    sums: np.ndarray, scales: np.ndarray, bias: np.ndarray | None, by_column: np.ndarray
) -> np.ndarray:
    values = sums.astype(np.float32) * (scales * by_column)
    return values if bias is None else values + bias


def _col2im(
    shares: np.ndarray, bias: np.ndarray | None, taps: Pair, stride: Pair, before: Pair, size: Pair
) -> np.ndarray:
    """A transposed convolution, given what each input adds to the output at each tap."""
    shares = shares.reshape(*shares.shape[:3], *taps, -1)
    spans = [length * step for length, step in zip(shares.shape[1:3], stride, strict=True)]
    room = [max(spans[n] + taps[n], before[n] + size[n]) for n in (0, 1)]
    total = np.zeros((len(shares), *room, shares.shape[-1]), shares.dtype)
    for y, x in np.ndindex(taps):
        total[:, y : y + spans[0] : stride[0], x : x + spans[1] : stride[1]] += shares[..., y, x, :]
    total = total[:, before[0] :, before[1] :][:, : size[0], : size[1]]
    return total if bias is None else total + bias


def _clamp(low: float, high: float, x: np.ndarray) -> np.ndarray:
    return np.clip(x, low, high)


#: Each gives an array, or a list of them.
_KERNELS: dict[str, Callable[..., Any]] = {
    "ASSIGN_VARIABLE": np.array,
    "COL2IM": _col2im,
    "DEQUANTIZE": _dequantize,
    "DEQUANTIZE_SUMS": _dequantize_sums,
    "LSTM_CELL": cells.cell,
    "LSTM_OUTPUT": cells.projected,
    "LSTM_SEQUENCE": cells.sequence,
    "MATRIX_TRANSPOSE": np.matrix_transpose,
    "MEAN": _mean,
    "QUANTIZE": _quantize,
    "QUANTIZE_BATCH": _quantize_batch,
    "READ_VARIABLE": np.asarray,
    "RESCALE": _rescale,
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
    **{name: functools.partial(_clamp, *ends) for name, ends in ACTIVATIONS.items()},
}


def kernel(step: HostStep) -> Callable[..., Sequence[np.ndarray]]:
    """The function from the step's inputs to its outputs. A step with a `model` is LiteRT's."""
    if "model" in step.attributes:
        return Excerpt(step.op, step.attributes["model"])
    if step.op not in _KERNELS:
        raise ValueError(f"the host has no kernel for TFLite's {step.op}")

    def run(*inputs: np.ndarray | None) -> list[np.ndarray]:
        result = _KERNELS[step.op](*inputs, **step.attributes)
        return result if isinstance(result, list) else [np.asarray(result)]

    return run


def products(step: HostStep) -> list[str]:
    """The operators in a step that multiply matrices."""
    return list(step.attributes.get("products", ()))
