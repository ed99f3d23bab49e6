"""Opening devices, by hand or on demand."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config, resolve_config

from ..compiler.vector.selection import require_unit
from ..driver import Driver
from ..errors import DeviceNotFound, DeviceTimeout
from ..transport import Transport, Uri, connect
from ..transport.units import describe
from .array import DeviceArray
from .device import Device

#: Opening may include a first build of the simulator.
_OPENING_SECONDS = 3600

#: The devices that `matmul` has opened, by URI. They stay open until the process ends.
_defaults: dict[str, Device] = {}
_defaults_lock = threading.Lock()

Opener = Callable[[str, Config | str | None], Device]


class Redirection(NamedTuple):
    """While `tilemac profile` runs a script: what opens its devices, and any defaults."""

    opener: Opener
    uri: str | None
    config: Config | None


_redirections: list[Redirection] = []


def open(
    uri: str | None = None, *, config: Config | str | None = None, units: Iterable[Any] = ()
) -> Device:
    """Open the device at `uri`: by default $TILEMAC_DEVICE, or else "sim".

    `config` is a Config or a preset's name, and `units` are functions marked with `@hls.function`.
    A simulator or the model is built to them; hardware must already match them.
    """
    if callable(units) or isinstance(units, str):
        raise TypeError(f"units must be a list of functions, such as [f], not {units!r}")
    uri = default_uri() if uri is None else uri
    if _redirections:
        config = config or _redirections[0].config
    wanted = tuple(dict.fromkeys(describe(unit, afresh=True) for unit in units))
    if wanted and (config is not None or built_to_order(uri)):
        config = replace(resolve_config(config or "default"), units=wanted)
    if _redirections:
        device = _redirections[0].opener(uri, config)
    else:
        device = open_through(lambda transport: transport, uri, config)
    with contextlib.ExitStack() as unless_all_are_there:
        unless_all_are_there.callback(device.close)
        for unit in wanted:
            require_unit(unit, device.config)
        unless_all_are_there.pop_all()
    return device


def built_to_order(uri: str) -> bool:
    """Whether the device has no Config until it is given one. A simulated board has its own."""
    parsed = Uri.parse(uri)
    return parsed.scheme in ("sim", "model") and "board" not in parsed.options


def open_with_float_lanes(uri: str | None) -> Device:
    """As `open`, with the `transformer` preset for a device that is built to order."""
    uri = default_uri() if uri is None else uri
    chosen = _redirections and _redirections[0].config
    to_order = built_to_order(uri) and not chosen
    return open(uri, config="transformer" if to_order else None)


@contextlib.contextmanager
def redirected(opener: Opener, uri: str | None, config: Config | None) -> Iterator[None]:
    """During the block `opener` opens every device, even those that `matmul` keeps."""
    global _defaults
    outside, _defaults = _defaults, {}
    _redirections.insert(0, Redirection(opener, uri, config))
    try:
        yield
    finally:
        del _redirections[0]
        _defaults = outside


def open_through(
    wrap: Callable[[Transport], Transport], uri: str | None, config: Config | str | None
) -> Device:
    """As `open`, with a chance to come between the driver and the transport."""
    wanted = None if config is None else resolve_config(config)
    driver = Driver(wrap(connect(default_uri() if uri is None else uri, wanted)))
    # Hardware may have custom units that nobody asks for.
    if wanted is not None and not replace(driver.config, units=()).matches(
        replace(wanted, units=())
    ):
        driver.close()
        raise ValueError(f"{driver.transport.uri} is a {driver.config}, not the {wanted} asked for")
    return Device(driver, driver.context)


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    out: np.ndarray | None = None,
    bias: ArrayLike | None = None,
    precision: str | None = None,
    unit: Any = None,
    device: Device | str | None = None,
) -> Any:
    """a @ b, with np.matmul's shapes, and every multiply-accumulate done on the device.

    Integers give the exact product: int32 for 8-bit operands where that cannot wrap, else int64.
    Floats give each element within 4 x eps x (|a| @ |b|) of the true product.
    `b` may come from `quantize` or `sparsify`.

    out: a NumPy array to write the result to.
    bias: one value for each column of the result, added to every row.
    precision: for floats, "int8" makes one quantised pass, and "float32" settles for its eps.
        "bf16" rounds them to bfloat16 and gives float32, on a device with that option.
    unit: one of the device's custom units, which the sums pass through on their way out.
    device: a Device or a URI. By default it is the operands' device, or else as for `open`.

    The result is `out` if given, a DeviceArray if an operand is one, and otherwise a NumPy array.
    """
    with chosen_device(device, (a, b)) as opened:
        return opened.matmul(a, b, out=out, bias=bias, precision=precision, unit=unit)


@contextlib.contextmanager
def chosen_device(device: Device | str | None, operands: Iterable[object]) -> Iterator[Device]:
    """The device for one call: the one named, or else the operands' own, or else the default."""
    if device is None:
        owners = [operand.device for operand in operands if isinstance(operand, DeviceArray)]
        device = owners[0] if owners else default_uri()
    opened = resolve_device(device)
    try:
        yield opened
    except DeviceNotFound:
        # The caller has no handle to reopen a board that was reset, so the next call does that.
        if isinstance(device, str):
            _defaults.pop(device, None)
            opened.close()
        raise


def resolve_device(device: Device | str | None) -> Device:
    """What a `device=` argument means. One opened from a URI stays open until the process ends."""
    if device is None or isinstance(device, str):
        return _default_device(default_uri() if device is None else device)
    if not isinstance(device, Device):
        raise TypeError(f"device must be a Device or a URI such as 'sim', not {device!r}")
    return device


def default_uri() -> str:
    """The URI that is used when none is given."""
    if _redirections and (uri := _redirections[0].uri):
        return uri
    return os.environ.get("TILEMAC_DEVICE", "").strip() or "sim"


def _default_device(uri: str) -> Device:
    if (device := _defaults.get(uri)) is not None:
        return device
    if not _defaults_lock.acquire(timeout=_OPENING_SECONDS):
        raise DeviceTimeout(f"another thread has been opening a device for {_OPENING_SECONDS} s")
    try:
        if uri not in _defaults:
            _defaults[uri] = open(uri)
        return _defaults[uri]
    finally:
        _defaults_lock.release()


@atexit.register
def _close_defaults() -> None:
    while _defaults:
        _defaults.popitem()[1].close()


def _forget_defaults() -> None:
    """A forked child opens devices of its own."""
    global _defaults_lock
    _defaults.clear()
    _defaults_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_defaults)
