"""Finding the parts of a graph that the device runs whole, by PyTorch's own partitioner."""

from collections.abc import Callable, Collection

import torch
from torch import fx
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from .lowering import WEIGHT_PLACES, is_supported

aten = torch.ops.aten
_PRODUCTS = {*WEIGHT_PLACES, aten.bmm.default}


def fuse_subgraphs(
    module: fx.GraphModule,
    static_inputs: Collection[int],
    replacement: Callable[[fx.GraphModule, list[bool]], torch.nn.Module],
) -> None:
    """Replace each part that has a product. The rest would gain nothing from a trip to the device.

    `static_inputs` are the places of the parameters and buffers. `replacement` is given a part, and
    for each of its inputs whether that follows from those alone.
    """
    constants = _constants(module.graph, static_inputs)

    def on_device(_: object, node: fx.Node) -> bool:
        # as_strided may reach outside a view, into memory that a copy of the view would lack.
        strided = any("as_strided" in str(user.target) for user in node.users)
        return node not in constants and not strided and is_supported(node)

    partitioner = CapabilityBasedPartitioner(
        module, create_op_support(on_device), allows_single_node_partition=True
    )
    parts = [
        part
        for part in partitioner.propose_partitions()
        if any(node.target in _PRODUCTS for node in part.nodes)
    ]
    partitioner.fuse_partitions(parts)
    # That made new nodes.
    constants = _constants(module.graph, static_inputs)
    for node in module.graph.find_nodes(op="call_module"):
        part = module.get_submodule(node.target)
        setattr(module, node.target, replacement(part, [arg in constants for arg in node.args]))
    module.recompile()


def _constants(graph: fx.Graph, static_inputs: Collection[int]) -> set[fx.Node]:
    """The nodes that depend on no input but parameters, buffers and sizes, and are no products."""
    found = {
        node
        for place, node in enumerate(graph.find_nodes(op="placeholder"))
        if place in static_inputs or not isinstance(node.meta.get("val"), torch.Tensor)
    }
    for node in graph.nodes:
        is_computed = node.op in ("call_function", "get_attr") and node.target not in _PRODUCTS
        if is_computed and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found
