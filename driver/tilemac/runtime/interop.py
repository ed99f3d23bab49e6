"""NumPy's functions on arrays that are not NumPy's. None may multiply on the host unnoticed."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

#: These would multiply on the host and look as if the device had, and `@` can say what they do.
_REFUSED: set[Any] = {np.dot, np.vdot, np.inner, np.tensordot, np.einsum}
_REFUSED |= {np.linalg.multi_dot, np.linalg.tensordot, np.linalg.vecdot}
#: These multiply too, but have no such spelling.
_ANNOUNCED = {np.outer, np.kron, np.cross, np.convolve, np.correlate, np.polymul, np.cov}
_ANNOUNCED |= {np.corrcoef, np.linalg.outer, np.linalg.cross}
#: These need only a shape, or end in `@`.
_UNCOPIED = {np.shape, np.ndim, np.size, np.result_type, np.linalg.matmul}


class HostProductWarning(UserWarning):
    """A product ran on the host, where the device might have been expected to run it."""


def refusal(name: str) -> TypeError:
    """The error for a function that would multiply on the host."""
    return TypeError(
        f"np.{name} would multiply a DeviceArray on the host; use @ to multiply on the device, "
        "or np.asarray() to copy the array back first"
    )


def on_host(value: Any) -> Any:
    """The same, with a read-only copy of each array of ours, since a change to it would be lost."""
    if type(value) in (list, tuple):
        return type(value)(map(on_host, value))
    if hasattr(value, "__tilemac_operand__"):
        value = np.asarray(value)
        value.flags.writeable = False
    return value


def array_function(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """What `__array_function__` gives: NumPy's own result, for copies of the arrays."""
    if function in _REFUSED:
        raise refusal(function.__name__)
    if function in _ANNOUNCED:
        warnings.warn(
            f"np.{function.__name__} multiplies a copy on the host, where int8 wraps; use @ for "
            "the device, or np.asarray() first to say that the host is meant",
            HostProductWarning,
            stacklevel=3,
        )
    if function in _UNCOPIED:
        return np.empty(0).__array_function__(function, (), args, options)
    copies = on_host([list(args), list(options.values())])
    result = function(*copies[0], **dict(zip(options, copies[1], strict=True)))
    return result if function in (np.broadcast_to, np.diagonal) else _writeable(result)


def _writeable(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_writeable, value))
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def matrix_power(a: Any, n: int) -> np.ndarray:
    """np.linalg.matrix_power of a DeviceArray, by repeated squaring on its device."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or not isinstance(n, int | np.integer) or not n:
        return np.linalg.matrix_power(np.asarray(a), n)
    if n < 0:
        a = a.device.asarray(np.linalg.inv(np.asarray(a)))
    result = a
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return np.asarray(result)
