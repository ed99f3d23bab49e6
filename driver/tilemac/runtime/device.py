"""An open device."""

import contextlib
import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config

from ..driver import Context, Driver
from ..errors import DeviceFault, DeviceTimeout, TilemacError
from ..transport import uri
from . import dtypes, handwritten
from .array import DeviceArray
from .limits import check_fits_host
from .matmul.jobs import Launcher
from .matmul.product import Product
from .matmul.units import UnitCall
from .numerics.formats import check_device
from .operand import Operand
from .profiling.calls import Calls
from .profiling.profile import Profile, Tally
from .residency import Heap
from .streams import Stream
from .weights import packed_operand


class Device:
    """A device, or one more context on it. `tilemac.open` makes one. Threads may share it."""

    def __init__(self, driver: Driver, context: Context, parent: "Device | None" = None) -> None:
        self._driver, self._context = driver, context
        self._parent = parent
        self._children: list[Device] = []
        self._tally: Tally = parent._tally if parent else Tally()
        self._calls: Calls = parent._calls if parent else Calls(driver.transport)
        self._before_closing: Callable[[], None] | None = None
        self._heap = Heap(context, driver.config.bus_bytes)
        self._launcher = Launcher(self._heap, driver.config, self._tally)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._closed = False

    @property
    def config(self) -> Config:
        """The accelerator's size, as its registers give it."""
        return self._driver.config

    @property
    def uri(self) -> str:
        """The resolved URI, such as "sim:verilator"."""
        return self._driver.transport.uri

    def info(self) -> dict[str, Any]:
        """What the device is and how it is doing, ready for JSON."""
        with self._using():
            return self._driver.info() | {"free_bytes": self._context.heap.usage().free}

    def asarray(self, values: ArrayLike) -> DeviceArray:
        """A copy of `values` that stays with the device, so that no product sends it again."""
        self._check_usable()
        if isinstance(values, DeviceArray) and values.device is self:
            return values
        if packed := packed_operand(values._operand if isinstance(values, DeviceArray) else values):
            check_device(packed.format, self.config)
            return DeviceArray(self, packed)
        source = Operand.of(values, "the array")
        host = source.values()
        if dtypes.is_native(host.dtype) and host.size and host.ndim:
            with self._using() as heap, self._calls.call("asarray", host):
                return DeviceArray(self, Operand(host.shape, heap.pin(host)))
        check_fits_host(host.nbytes, f"an array of shape {host.shape}")
        return DeviceArray(self, Operand(host.shape, host.astype(source.dtype, order="C")))

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: np.ndarray | None = None,
        bias: ArrayLike | None = None,
        precision: str | None = None,
        unit: Any = None,
    ) -> Any:
        """a @ b (+ bias) on this device. See `tilemac.matmul`."""
        result = self._multiply(a, b, bias, precision, out, unit)
        if out is None and (isinstance(a, DeviceArray) or isinstance(b, DeviceArray)):
            return DeviceArray(self, result)
        with self._using(), self._calls.call("read", result):
            values = result.values()
        if out is None:
            return values if values.ndim else values[()]
        np.copyto(out, values)
        return out

    def execute(self, assembly: str | os.PathLike[str], /, **buffers: object) -> None:
        """Run hand-written commands, given as text or as a Path, and wait for them.

        Each `.buffer` of the assembly is an array here, which the commands see as its row-major
        bytes. Those that they write are changed in place, unless there is an error.
        """
        self._check_usable()
        handwritten.execute(self, assembly, buffers)

    @contextlib.contextmanager
    def profile(self) -> Iterator[Profile]:
        """Measure all that the device does during the block. Leaving it waits for the work."""
        profile = Profile(self.config, self.uri)
        before = self._totals()
        with self._driver.tracing() as read_trace, self._calls.listen(bool(read_trace)) as calls:
            yield profile
            after = self._totals()
            trace = read_trace() if read_trace else None
        if trace:
            trace.slices += calls
        profile._finish(before, after, trace)

    def stream(self) -> Stream:
        """A queue for products that are not waited for."""
        self._check_usable()
        return Stream(self)

    def context(self, memory: int | str) -> "Device":
        """Another Device on the same hardware, confined to `memory` of its own, such as "1MiB"."""
        nbytes = _size(memory)
        root = self._parent or self
        self._check_usable()
        with root._using() as heap:
            context = heap.with_room(lambda: self._driver.open_context(nbytes), keep=())
            child = Device(self._driver, context, root)
            root._children.append(child)
        return child

    def synchronize(self) -> None:
        """Wait for all the work submitted here, and raise its fault if it had one."""
        with self._using(), self._calls.call("synchronize"):
            self._context.synchronize()
            self._launcher.raise_failure()

    def close(self) -> None:
        """Let go of the device, its contexts and its arrays. Closing twice is harmless."""
        # A forked child must not stop a device that its parent is still using.
        if self._process != os.getpid():
            return
        with self._lock:
            if self._closed:
                return
            if before_closing := self._before_closing:
                self._before_closing = None
                before_closing()
            for device in (self, *self._children):
                device._closed = True
            try:
                # Closing the first context would wait for its work. Closing the driver stops it.
                (self._context if self._parent else self._driver).close()
            finally:
                if self._parent:
                    self._parent._children.remove(self)

    def __enter__(self) -> Self:
        self._check_usable()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._closed else ""
        return f"<Device {self.uri}, {self.config.rows}x{self.config.cols}{state}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Device cannot be pickled or copied; open one in each process")

    def _multiply(
        self,
        a: Any,
        b: Any,
        bias: Any,
        precision: str | None,
        out: np.ndarray | None = None,
        unit: Any = None,
    ) -> Operand:
        self._check_usable()
        bias = None if bias is None else Operand.of(bias, "bias").values()
        left = self._operand(a, "the left operand")
        right = self._operand(b, "the right operand", packed=True)
        product = Product(left, right, bias, precision, out if unit is None else None)
        call = None if unit is None else UnitCall(unit, self.config)
        with self._using(), self._calls.call("matmul", left, right):
            return call.after(self._launcher, product, out) if call else product.run(self._launcher)

    def _apply(self, unit: Any, array: DeviceArray) -> Operand:
        call, operand = UnitCall(unit, self.config), self._operand(array, "a unit's argument")
        with self._using(), self._calls.call("unit", operand):
            return call.apply(self._launcher, operand)

    def _operand(self, value: object, role: str, *, packed: bool = False) -> Operand:
        """Packed weights are refused, unless the role takes them."""
        if packed and (weights := packed_operand(value)):
            return weights
        if not isinstance(value, DeviceArray) or (value._is_packed and not packed):
            return Operand.of(value, role)
        if value.device is not self:
            raise ValueError(
                f"{role} belongs to another device or context, {value.device!r}, than {self!r}; "
                "move it with device.asarray()"
            )
        return value._operand

    def _read(self, operand: Operand) -> np.ndarray:
        with self._using(), self._calls.call("read", operand):
            return operand.copy()

    def _totals(self) -> dict[str, int]:
        # The counters are the whole device's, so all its contexts must come to rest.
        root = self._parent or self
        for device in (root, *root._children):
            # Another context may close at any moment, and its faults are its own to hear of.
            with contextlib.suppress(ValueError), self._calls.call("profile"):
                device._context.synchronize()
        self.synchronize()
        return self._driver.counters() | self._tally.read()

    @contextlib.contextmanager
    def _using(self) -> Iterator[Heap]:
        """Sole use of this context."""
        # A fork may have copied the lock while it was held, so the check comes first too.
        self._check_usable()
        with self._lock:
            self._check_usable()
            try:
                yield self._heap
            except (DeviceFault, DeviceTimeout):
                self._launcher.forget_failures()
                raise

    def _check_usable(self) -> None:
        if self._process != os.getpid():
            raise TilemacError(
                f"{self.uri} was opened in process {self._process}, and cannot be used after a "
                "fork; open a device in the child process"
            )
        if self._closed:
            raise ValueError(f"the device {self.uri} is closed, and its arrays with it")


def _size(memory: int | str) -> int:
    if not isinstance(memory, str):
        if isinstance(memory, bool) or not hasattr(memory, "__index__"):
            raise TypeError(f"memory must be bytes or a size such as '1MiB', not {memory!r}")
        memory = str(operator.index(memory))
    try:
        return uri.size(1, 1 << 62)(memory.strip())
    except ValueError:
        raise ValueError(f"memory must be a positive size, such as '1MiB', not {memory}") from None
