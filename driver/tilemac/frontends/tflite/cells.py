"""The host's part of each time step of an LSTM: its gates, in floats or in 16-bit fixed point."""

from typing import Any

import numpy as np

from .gemmlowp import HALVES
from .scaling import ACTIVATIONS, rescale, shift_away

#: The integer bits of a gate's argument.
_GATE_BITS = 3


def cell(
    sums: np.ndarray,
    recurrent: np.ndarray,
    state: np.ndarray,
    biases: np.ndarray,
    peepholes: np.ndarray | None,
    time: int,
    axis: int | None,
    shape: tuple[int, int],
    **settings: Any,
) -> list[np.ndarray]:
    """The new hidden values and cell state. `sums` are those of the inputs at all times."""
    now = sums if axis is None else sums.take(time, axis)
    own, fed_back = (
        np.moveaxis(it.reshape(shape[0], -1, shape[1]), 1, 0) for it in (now, recurrent)
    )
    if state.dtype.kind == "f":
        return _in_floats(own + fed_back + biases[:, None], state, peepholes, **settings)
    return _in_integers(np.stack([own, fed_back]) + biases[:, :, None], state, **settings)


def _in_floats(
    gates: np.ndarray, state: np.ndarray, peepholes: np.ndarray | None, clip: float, activation: str
) -> list[np.ndarray]:
    def gate(total: np.ndarray, number: int, state: np.ndarray) -> np.ndarray:
        total = total if peepholes is None else total + peepholes[number] * state
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-total))

    def squash(x: np.ndarray) -> np.ndarray:
        return np.tanh(x) if activation == "TANH" else np.clip(x, *ACTIVATIONS[activation])

    forget = gate(gates[-3], 1, state)
    admit = gate(gates[0], 0, state) if len(gates) == 4 else 1 - forget
    state = _clipped(forget * state + admit * squash(gates[-2]), clip)
    return [gate(gates[-1], 2, state) * squash(state), state]


def _in_integers(
    sums: np.ndarray,
    state: np.ndarray,
    clip: int,
    scales: np.ndarray,
    integer_bits: int,
    output: tuple[int, int, int],
) -> list[np.ndarray]:
    gates = np.zeros(sums.shape[1:], np.int64)
    for source, number in np.ndindex(sums.shape[:2]):
        scaled = rescale(sums[source, number], *scales[source, number].tolist())
        gates[number] = _saturated(gates[number] + scaled, np.int16)
    opened = HALVES.logistic(gates, _GATE_BITS)
    forget = opened[-3]
    admit = opened[0] if len(gates) == 4 else HALVES.one - forget
    new = shift_away(admit * HALVES.tanh(gates[-2], _GATE_BITS), 15 + integer_bits)
    state = _clipped(_saturated(shift_away(forget * state, 15) + new, np.int16), clip)
    hidden = opened[-1] * HALVES.tanh(state.astype(np.int64), integer_bits)
    return [_saturated(rescale(hidden, *output[:2]) + output[2], np.int8), state]


def projected(sums: np.ndarray, bias: np.ndarray, clip: float) -> np.ndarray:
    """The output of a step that has a projection."""
    return _clipped(sums + bias, clip)


def sequence(*outputs: np.ndarray, axis: int | None) -> np.ndarray:
    """The outputs of all the steps."""
    return outputs[0] if axis is None else np.stack(outputs, axis)


def _clipped(x: np.ndarray, limit: float) -> np.ndarray:
    return np.clip(x, -limit, limit) if limit > 0 else x


def _saturated(x: np.ndarray, dtype: type) -> np.ndarray:
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
