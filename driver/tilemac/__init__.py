"""A matrix accelerator and its whole software stack, from NumPy to RTL."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import (
    CompileError,
    DeviceFault,
    DeviceNotFound,
    DeviceTimeout,
    FirmwareMismatch,
    OutOfDeviceMemory,
    TilemacError,
    ToolchainError,
)

if TYPE_CHECKING:
    from tilemac_spec.config import Config

    from .compiler.assembly import assemble, disassemble
    from .frontends.network import Network
    from .frontends.numpy.function import compile
    from .language.autotune import autotune
    from .language.jit import jit
    from .language.scalars import cdiv
    from .loading import load_language_model, load_model
    from .runtime.array import DeviceArray
    from .runtime.conv.conv2d import conv2d
    from .runtime.device import Device
    from .runtime.group.group import DeviceGroup
    from .runtime.opening import matmul, open
    from .runtime.weights import quantize, sparsify
    from .saved import load_program
    from .tools.explain import explain

__all__ = [
    "CompileError",
    "Config",
    "Device",
    "DeviceArray",
    "DeviceFault",
    "DeviceGroup",
    "DeviceNotFound",
    "DeviceTimeout",
    "FirmwareMismatch",
    "Network",
    "OutOfDeviceMemory",
    "TilemacError",
    "ToolchainError",
    "assemble",
    "autotune",
    "cdiv",
    "compile",
    "conv2d",
    "disassemble",
    "explain",
    "jit",
    "load_language_model",
    "load_model",
    "load_program",
    "matmul",
    "open",
    "quantize",
    "sparsify",
]

# These load on first use. pytest imports this package for its plugin in every project that has
# tilemac installed, and that should not cost an import of NumPy.
_HOMES = {
    "Config": "tilemac_spec.config",
    "Device": "tilemac.runtime.device",
    "DeviceArray": "tilemac.runtime.array",
    "Network": "tilemac.frontends.network",
    "assemble": "tilemac.compiler.assembly",
    "disassemble": "tilemac.compiler.assembly",
    "autotune": "tilemac.language.autotune",
    "cdiv": "tilemac.language.scalars",
    "compile": "tilemac.frontends.numpy.function",
    "conv2d": "tilemac.runtime.conv.conv2d",
    "DeviceGroup": "tilemac.runtime.group.group",
    "explain": "tilemac.tools.explain",
    "jit": "tilemac.language.jit",
    "load_language_model": "tilemac.loading",
    "load_model": "tilemac.loading",
    "load_program": "tilemac.saved",
    "matmul": "tilemac.runtime.opening",
    "open": "tilemac.runtime.opening",
    "quantize": "tilemac.runtime.weights",
    "sparsify": "tilemac.runtime.weights",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tilemac")
    if name not in _HOMES:
        raise AttributeError(f"module 'tilemac' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
