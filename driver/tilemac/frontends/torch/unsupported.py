"""Warnings for the products that stay in PyTorch.

An operator in a graph is known by its name. Quantised operators, and quantised and recurrent
modules, never reach a graph: Dynamo runs them eagerly and may not call the backend at all, so they
are watched where they run.
"""

import functools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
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
#: The namespaces of operators whose packed weights or quantised tensors Dynamo cannot trace.
_QUANTISED = ("quantized", "_quantized", "sparse")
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
    """Make such a module or operator warn when it is called in code compiled with `backend`."""

    def watched(base: type, name_of: Callable[[Any], str]) -> type:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = super(base, self).__call__  # type: ignore[arg-type]
            if not torch.compiler.is_compiling():
                active = innermost_backend(get_eval_frame_callback())
                if getattr(active, "compiler_fn", active) is backend:
                    return _run_with_warning(self, name_of, run, args, kwargs)
            return run(*args, **kwargs)

        skip_code(call.__code__)
        base.__call__ = call  # type: ignore[method-assign]
        return base

    for base in _UNTRACED:
        watched(base, lambda module: f"{type(module).__module__}.{type(module).__name__}")
    # All operators share a few classes, so these get their own, and the others lose no time.
    subclass = functools.cache(lambda kind: watched(type(kind.__name__, (kind,), {}), str))
    for operator in _quantised_products():
        operator.__class__ = subclass(operator.__class__)


def _quantised_products() -> Iterator[Any]:
    """Each such operator of `torch.ops`, and its overloads."""
    names = torch._C._dispatch_get_all_op_names()  # noqa: SLF001 (`dir` has only those used so far)
    for namespace, name in {tuple(it.partition(".")[0].split("::")) for it in names}:
        if namespace in _QUANTISED and is_product(name):
            packet = getattr(getattr(torch.ops, namespace), name)
            yield from (packet, *(getattr(packet, overload) for overload in packet.overloads()))


@torch.compiler.disable
def _run_with_warning(
    callee: Any, name_of: Callable[[Any], str], run: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Nothing is compiled in here, so a module's own operators add no second warning."""
    warn([name_of(callee)])
    return run(*args, **kwargs)
