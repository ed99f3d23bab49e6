"""The function that torch.compile finds through its entry point.

PyTorch first lowers the model to its own few operators, so that every linear layer, einsum and
attention is some `mm`, `bmm` or `convolution`. With float lanes and `precision="int8"`, whole parts
of that graph become graphs of the device. Each product that is left is then replaced by a call.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch._ops import OperatorBase

from ...runtime import dtypes
from ...runtime.opening import resolve_device
from . import unsupported
from .attention import DECOMPOSITIONS
from .lowering import decompositions
from .operands import Site
from .partition import fuse_subgraphs
from .products import PRODUCTS
from .subgraph import Subgraph

_OPTIONS = ("device", "precision")


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile one graph. The options are `device` and `precision`, as for `tilemac.matmul`."""
    options = options or {}
    unknown = [repr(name) for name in options if name not in _OPTIONS]
    if unknown or mode:
        raise ValueError(
            f"the tilemac backend takes the options 'device' and 'precision', "
            f"not {', '.join(unknown) or f'mode={mode!r}'}"
        )
    dtypes.check_precision(options.get("precision"))
    device, precision = options.get("device"), options.get("precision")
    # A device that cannot be opened should fail now, and not in the middle of the model.
    on_lanes = resolve_device(device).config.float_lanes and precision == "int8"

    def by_product(lowered: fx.GraphModule) -> Callable[..., Any]:
        _replace_products(lowered, device, precision)
        return lowered.forward

    def compile_products(lowered: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(by_product(lowered))

    def compile_subgraphs(lowered: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        subgraph = functools.partial(Subgraph, device=device, by_product=by_product)
        fuse_subgraphs(lowered, TracingContext.get().fw_metadata.static_input_indices, subgraph)
        return compile_products(lowered, inputs)

    lower = aot_autograd(
        fw_compiler=compile_subgraphs if on_lanes else compile_products,
        bw_compiler=compile_products,
        decompositions=DECOMPOSITIONS | (decompositions() if on_lanes else {}),
    )
    return lower(module, example_inputs)


unsupported.watch_untraced_modules(backend)


def _replace_products(module: fx.GraphModule, device: Any, precision: str | None) -> None:
    left = set()
    graphs = [child for child in module.modules() if isinstance(child, fx.GraphModule)]
    for graph in graphs:  # The branches of a torch.cond are graphs of their own.
        for node in graph.graph.nodes:
            kind = getattr(node.target, "overloadpacket", None)
            if kind in PRODUCTS and not node.meta["val"].is_complex():
                lasting = [isinstance(arg, fx.Node) and _is_view_of_input(arg) for arg in node.args]
                site = Site(device, precision, tuple(lasting), _is_channels_last(node))
                node.target = _bound(PRODUCTS[kind], site)
            elif kind in PRODUCTS:
                left.add(f"complex {kind}")
            else:
                # A higher-order operator, such as out_dtype, may have the product as its argument.
                operators = [op for op in (node.target, *node.args) if isinstance(op, OperatorBase)]
                names = (getattr(op, "overloadpacket", op) for op in operators)
                left.update(map(str, filter(unsupported.is_product, names)))
        graph.recompile()
    if left:
        unsupported.warn(left)


def _bound(product: Callable[..., torch.Tensor], site: Site) -> Callable[..., torch.Tensor]:
    """A graph's source calls its targets by name, which a partial lacks."""

    @functools.wraps(product)
    def call(*arguments: Any, **options: Any) -> torch.Tensor:
        return product(site, *arguments, **options)

    return call


def _is_view_of_input(node: fx.Node) -> bool:
    """Whether its memory outlasts the call, as that of a weight or of its transpose does."""
    while getattr(node.target, "is_view", False):
        node = node.all_input_nodes[0]
    return node.op in ("placeholder", "get_attr")


def _is_channels_last(node: fx.Node) -> bool:
    """Later views rely on the layout that PyTorch's own kernel would have given the result."""
    strides = node.meta["val"].stride()
    return len(strides) > 2 and isinstance(strides[1], int) and strides[1] == 1
