"""Warnings for the products that stay in PyTorch.

An operator in a graph is known by its name. Quantised and recurrent modules never reach a graph:
Dynamo runs them eagerly and may not call the backend at all, so they are watched where they run.
"""

import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch._dynamo.eval_frame import innermost_backend, skip_code
from torch.ao.nn import quantized, sparse

#: A word that marks an operator as a product, in any namespace.
_PRODUCT = re.compile(
    r"(add)?mm|matmul|(q|tri)?linear|q?conv(\dd|olution)?|attention|rnn|lstm|gru|cdist|euclidean"
)
#: A word that marks one as only arranging a product's weights.
_PACKING = re.compile(r"(pre|un)?pack|reorder")
#: The bases of the modules that Dynamo does not trace.
_UNTRACED = (
    quantized.Linear,
    quantized.modules.conv._ConvNd,  # noqa: SLF001 (PyTorch gives these no public base)
    quantized.dynamic.modules.rnn.RNNBase,
    quantized.dynamic.modules.rnn.RNNCellBase,
    sparse.quantized.Linear,
    sparse.quantized.dynamic.Linear,
    torch.nn.RNNBase,
)


def is_product(operator: Any) -> bool:
    """Whether an operator of a lowered graph multiplies matrices."""
    words = re.split(r"[._]", str(operator))
    return any(map(_PRODUCT.fullmatch, words)) and not any(map(_PACKING.fullmatch, words))


def warn(products: Iterable[str]) -> None:
    """Say that these run on the host."""
    names = ", ".join(sorted(products))
    warnings.warn(f"tilemac leaves these products to PyTorch, on the host: {names}", stacklevel=1)


def watch_untraced_modules(backend: Callable[..., Any]) -> None:
    """Make such a module warn when it is called in code that is compiled with `backend`."""

    def watch(base: type[torch.nn.Module]) -> None:
        def call(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                _warn_if_compiled(module, innermost_backend(get_eval_frame_callback()), backend)
            return super(base, module).__call__(*args, **kwargs)

        skip_code(call.__code__)
        base.__call__ = call

    for base in _UNTRACED:
        watch(base)


@torch.compiler.disable
def _warn_if_compiled(module: torch.nn.Module, active: Any, backend: Callable[..., Any]) -> None:
    if getattr(active, "compiler_fn", active) is backend:
        warn([f"{type(module).__module__}.{type(module).__name__}"])
