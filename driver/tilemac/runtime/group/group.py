"""Several devices that work on one product at the same time."""

import contextlib
import copy
import ctypes
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config

from ...errors import TilemacError
from .. import dtypes, opening
from ..device import Device, launcher_of
from ..matmul.product import Product
from ..matmul.shapes import check_out
from ..operand import Operand
from ..profiling.profile import Profile
from .shares import SPLITS, Shares, share_out

#: One device's work, and what an error calls it.
_Part = tuple[str, Callable[[], np.ndarray]]


class DeviceGroup:
    """Devices of any kinds and sizes, each given as a Device or as a URI to open with `config`.

    `speeds` are their clock rates, in any one unit, if those differ. Closing the group closes only
    the devices that it opened.
    """

    def __init__(
        self,
        devices: Iterable[Device | str],
        *,
        config: Config | str | None = None,
        speeds: Iterable[float] | None = None,
    ) -> None:
        members = _checked_members(devices)
        self._speeds = [1.0] * len(members) if speeds is None else list(map(float, speeds))
        if len(self._speeds) != len(members) or not all(0 < s < math.inf for s in self._speeds):
            raise ValueError(
                f"speeds needs a positive number for each of {len(members)} devices, "
                f"not {self._speeds}"
            )
        with contextlib.ExitStack() as stack:
            self._devices = tuple(
                stack.enter_context(opening.open(m, config=config)) if isinstance(m, str) else m
                for m in members
            )
            self._opened = stack.pop_all()
        self._closed = False

    @property
    def devices(self) -> tuple[Device, ...]:
        """The devices, in the order given."""
        return self._devices

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: np.ndarray | None = None,
        bias: ArrayLike | None = None,
        precision: str | None = None,
        split: str | None = None,
    ) -> Any:
        """As `tilemac.matmul`, cut by "rows", "columns" or "k": by default, the quickest way.

        The result is a NumPy array, or `out`.
        """
        if self._closed:
            raise ValueError("the device group is closed")
        if split is not None and split not in tuple(SPLITS):
            raise ValueError(f"split must be None, 'rows', 'columns' or 'k', not {split!r}")
        left, right = Operand.of(a, "the left operand"), Operand.of(b, "the right operand")
        bias = None if bias is None else Operand.of(bias, "bias").values()
        product = Product(left, right, bias, precision)
        geometry = product.geometry
        check_out(out, geometry.result, product.dtype)
        if geometry.k == 0 or 0 in geometry.result:
            a, b = left.values(), right.values()
            return self._devices[0].matmul(a, b, out=out, bias=bias, precision=precision)

        # A float's partial sums are each rounded, so that cut is taken only when it is asked for.
        splits = ["rows", "columns"] if dtypes.is_float(product.dtype) else list(SPLITS)
        configs = [device.config for device in self._devices]
        cuts = [
            share_out(geometry, s, configs, self._speeds) for s in ([split] if split else splits)
        ]
        shares = min(cuts, key=lambda cut: cut.time)
        values = _join(_run_together(self._parts(product, shares)), shares.split, product.dtype)
        values = values.reshape(geometry.result)
        if out is None:
            return values if values.ndim else values[()]
        np.copyto(out, values)
        return out

    @contextlib.contextmanager
    def profile(self) -> Iterator[tuple[Profile, ...]]:
        """A Profile of the block for each device."""
        with contextlib.ExitStack() as stack:
            yield tuple(stack.enter_context(device.profile()) for device in self._devices)

    def close(self) -> None:
        """Close the devices that the group opened. Closing twice is harmless."""
        self._closed = True
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<DeviceGroup of {', '.join(device.uri for device in self._devices)}>"

    def _parts(self, product: Product, shares: Shares) -> list[_Part]:
        geometry = product.geometry
        a = product.a.values().reshape(*geometry.a_batch, geometry.m, geometry.k)
        b = product.b.values().reshape(*geometry.b_batch, geometry.k, geometry.n)
        if shares.split == "k" and product.dtype.itemsize == 2:
            # A partial sum may overflow a 16-bit float where the whole sum does not.
            a, b = a.astype(np.float32), b.astype(np.float32)

        def part(number: int, taken: range) -> _Part:
            cut = {"rows": slice(None), "columns": slice(None), "k": slice(None)}
            cut[shares.split] = slice(taken.start, taken.stop)
            left, right = a[..., cut["rows"], cut["k"]], b[..., cut["k"], cut["columns"]]
            # Of the parts that are added up, only the first takes the bias.
            bias = None if product.bias is None or cut["k"].start else product.bias[cut["columns"]]
            device = self._devices[number]
            return (
                f"device {number} of the group, {device.uri}, failed at {shares.split} "
                f"{taken.start} to {taken.stop - 1} of the product",
                lambda: device.matmul(left, right, bias=bias, precision=product.precision),
            )

        return [part(number, taken) for number, taken in enumerate(shares.ranges) if taken]


def _checked_members(devices: Iterable[Device | str]) -> list[Device | str]:
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        raise TypeError(f"a DeviceGroup takes a list, such as ['sim', 'sim'], not {devices!r}")
    members = list(devices)
    if not members:
        raise ValueError("a DeviceGroup needs at least one device")
    for member in members:
        if not isinstance(member, Device | str):
            raise TypeError(f"a group's device must be a Device or a URI, not {member!r}")
    hardware = [launcher_of(it, usable=False).driver for it in members if isinstance(it, Device)]
    if len(set(hardware)) < len(hardware):
        raise ValueError(
            "a DeviceGroup was given one device twice, or two contexts of it, which would only "
            "take turns; open a second device"
        )
    return members


def _join(parts: list[np.ndarray], split: str, dtype: np.dtype) -> np.ndarray:
    if split != "k":
        whole = np.concatenate(parts, axis=-2 if split == "rows" else -1)
        return whole.astype(dtype, copy=False)
    total = np.zeros(parts[0].shape, np.float64 if dtypes.is_float(dtype) else np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        for part in parts:
            total += part
        return total.astype(dtype, copy=False)


def _run_together(parts: list[_Part]) -> list[np.ndarray]:
    """Each part's result. After a failure the others still finish, so their devices stay usable.

    A simulator runs only while a thread waits for it, and lets go of Python's lock meanwhile.
    """
    outcomes: list[Any] = [None] * len(parts)
    ended = [threading.Event() for _ in parts]

    def run(place: int) -> None:
        try:
            outcomes[place] = parts[place][1]()
        except BaseException as error:
            outcomes[place] = error
        finally:
            ended[place].set()

    threads = [threading.Thread(target=run, args=(n,), daemon=True) for n in range(len(parts))]
    try:
        for thread in threads:
            thread.start()
        for event in ended:
            # Each device gives up by itself when it makes no progress. Waking lets Ctrl-C in.
            while not event.wait(0.2):
                pass
    except KeyboardInterrupt:
        # Python gives the signal to the main thread alone, and the others hold the devices.
        for thread, event in zip(threads, ended, strict=True):
            if thread.ident is not None and not event.is_set():
                interrupt = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), interrupt)
        raise

    for (failure, _), outcome in zip(parts, outcomes, strict=True):
        if isinstance(outcome, TilemacError | ValueError):
            named = copy.copy(outcome)
            named.args = (f"{failure}: {outcome}",)
            raise named from outcome
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
