"""NumPy's functions on arrays that are not NumPy's. None may multiply on the host unnoticed."""

import contextlib
import inspect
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
#: These change their first argument.
_IN_PLACE = {np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal}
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
    """The same, with a copy on the host of each array of ours."""
    if type(value) in (list, tuple):
        return type(value)(map(on_host, value))
    return np.asarray(value) if _is_ours(value) else value


def _is_ours(value: object) -> bool:
    return hasattr(value, "__tilemac_operand__")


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
    changed = options.get("out")
    # Some of NumPy's functions in C have no signature.
    with contextlib.suppress(TypeError, ValueError):
        changed = inspect.signature(function).bind(*args, **options).arguments.get("out")
    if _is_ours(changed) or (function in _IN_PLACE and args and _is_ours(args[0])):
        raise TypeError("a DeviceArray cannot be changed; assign the result to a new name")
    if function not in _UNCOPIED:
        args, options = on_host(args), {name: on_host(it) for name, it in options.items()}
    # An ndarray's own handler runs NumPy's code, without asking the arguments again.
    return np.empty(0).__array_function__(function, (), args, options)


def matrix_power(a: Any, n: int) -> np.ndarray:
    """np.linalg.matrix_power of a DeviceArray, by repeated squaring on its device."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or not isinstance(n, int | np.integer) or not n:
        return np.linalg.matrix_power(np.asarray(a), n)
    if n < 0:
        a = a.device.asarray(np.linalg.inv(np.asarray(a)))
    # A product gives signed integers, where NumPy keeps truth values and 64 unsigned bits.
    keep = a.dtype in (bool, np.uint64)
    result = a
    for bit in f"{abs(n):b}"[1:]:
        for factor in (result, a)[: 1 + int(bit)]:
            result = (result @ factor).astype(a.dtype) if keep else result @ factor
    return np.asarray(result)
