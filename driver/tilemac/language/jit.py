"""`@tilemac.jit`: a Python function as a kernel."""

import functools
import inspect
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from tilemac_spec.config import Config

from ..compiler.tile.builder import Kernel
from ..runtime.array import DeviceArray
from ..runtime.device import Device, launcher_of
from ..runtime.opening import chosen_device
from ..runtime.operand import Operand
from . import machine, outputs, running
from .arguments import Arguments, is_constexpr
from .compiled import CompiledKernel
from .diagnostics import TooLarge, sizes_that_fit
from .fingerprint import fingerprint
from .interpreter import Memory, interpret
from .tracing.trace import Trace, trace

#: A kernel keeps its latest compiled launches, while they have no more operations than this in all.
CACHED_OPS = 100_000
#: New block sizes are tried on so many programs, since one leaves the chip's memories in pieces.
_TRIAL_PROGRAMS = 4


def jit(function: Callable[..., Any]) -> "Jit":
    """Make a function a kernel, to be launched as `kernel[grid](arguments, device=None)`."""
    return Jit(function)


def interpreting() -> bool:
    """Whether TILEMAC_INTERPRET is on."""
    setting = os.environ.get("TILEMAC_INTERPRET", "").strip().lower()
    if setting not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ValueError(f"TILEMAC_INTERPRET must be 1 or 0, not {setting!r}")
    return setting in ("1", "true", "yes", "on")


class Jit:
    """A kernel. Threads may share it. In another kernel it can be called like any function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(
                f"@tm.jit goes directly above a def, and below @tm.autotune; it got {function!r}"
            )
        functools.update_wrapper(self, function)
        self.function, self.signature = function, inspect.signature(function)
        self._cache: OrderedDict[Hashable, CompiledKernel] = OrderedDict()
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<kernel {self.function.__name__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not machine.is_running():
            name = self.function.__name__
            raise TypeError(f"a kernel is launched with its grid, as {name}[grid](...)")
        return self.function(*args, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, device: Device | str | None = None, **kwargs: Any) -> None:
            self.launch(self.bind(grid, args, kwargs), device)

        return launch

    # Without this, Python would iterate over a kernel for ever by its __getitem__.
    __iter__ = None

    def trace(self, grid: Any, /, *args: Any, **kwargs: Any) -> Trace:
        """The tile IR of a launch. An `ArraySpec` may stand for an array."""
        return trace(self.function, self.bind(grid, args, kwargs))

    def bind(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """Match a launch's arguments to the parameters."""
        name = self.function.__name__
        if machine.is_running():
            raise TypeError(f"a kernel cannot launch another; call {name}(...) with no grid")
        for parameter in self.signature.parameters.values():
            named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if not named or parameter.name == "device":
                raise TypeError(
                    f"{name} cannot have the parameter {parameter}: a kernel's parameters are "
                    "plain named ones, and device= belongs to the launch"
                )
        try:
            given = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        given.apply_defaults()
        return Arguments.bind(self.signature, grid, given.arguments)

    def launch(self, arguments: Arguments, device: Device | str | None) -> None:
        """Run on a device, or in the interpreter."""
        if interpreting():
            self._interpret(arguments)
            return
        with chosen_device(device, arguments.values) as opened:
            try:
                compiled = self.compile(arguments, opened)
            except TooLarge as error:
                raise self.with_advice(error, arguments, opened.config) from None
            running.run(opened, compiled, arguments)

    def compile(self, arguments: Arguments, device: Device) -> CompiledKernel:
        """The launch, compiled for a device. It is kept until something that it saw changes."""
        launcher = launcher_of(device)
        for array, value in zip(arguments.arrays, arguments.values, strict=True):
            if isinstance(value, DeviceArray):
                Operand.of(value, array.name, launcher)
        key = (digest := self.fingerprint(arguments)), device.config
        with self._lock:
            if compiled := self._cache.get(key):
                self._cache.move_to_end(key)
                return compiled
        traced = trace(self.function, arguments)
        compiled = CompiledKernel(traced, device.config, launcher.memory.pitch)
        if digest:
            with self._lock:
                self._cache[key] = compiled
                room = max(CACHED_OPS, compiled.size)
                while sum(kept.size for kept in self._cache.values()) > room:
                    self._cache.popitem(last=False)
        return compiled

    def fingerprint(self, arguments: Arguments) -> str | None:
        """A digest of everything that tracing a launch depends on, if that can be known."""
        return fingerprint(self.function, arguments.grid, arguments.seen)

    def with_advice(self, error: TooLarge, arguments: Arguments, config: Config) -> TooLarge:
        """The error, with values of the constexpr parameters that would fit, if any are found."""
        numbers = range(
            max(0, error.program + 1 - _TRIAL_PROGRAMS), error.program + _TRIAL_PROGRAMS
        )
        places = list(np.ndindex(arguments.grid))[numbers.start : numbers.stop]
        sizes = {
            name: value
            for name, value in arguments.seen.items()
            if type(value) is int and is_constexpr(self.signature.parameters[name])
        }

        def retrace(changed: dict[str, int]) -> Kernel:
            trial = replace(arguments, seen=arguments.seen | changed)
            return trace(self.function, trial, places).kernel()

        if (found := sizes_that_fit(sizes, retrace, config)) and found != sizes:
            values = ", ".join(f"{name}={value}" for name, value in found.items())
            error.args = (f"{error}\nThe whole kernel would fit with {values}.",)
        return error

    def _interpret(self, arguments: Arguments) -> None:
        memory = Memory([np.asarray(value) for value in arguments.values])
        interpret(self.function, arguments.seen, arguments.grid, memory)
        outputs.check_outputs(arguments, memory.stored)
        for slot, stored in memory.stored.items():
            outputs.write(arguments.values[slot], memory.arrays[slot], stored)
