"""The step that chooses which nodes run together, so that the values between them stay on the chip.

How their steps then share the vector unit's stages is for `vector/fusion`.
"""

from collections import Counter
from dataclasses import dataclass, replace

from ..vector.linear import LinearForm
from .nodes import Conv, Elementwise, Graph, Node, Pad, Product, Tensor, UnitCall, Update
from .tables import fold_tables

#: Each further node needs room on the chip, which makes the blocks smaller.
LONGEST_CHAIN = 3


@dataclass(frozen=True, eq=False)
class Fusion:
    """One node, and its fused epilogue: the element-wise nodes that its results pass through."""

    head: Node
    chain: tuple[Elementwise | UnitCall, ...]
    #: The graph's own nodes that it stands for.
    nodes: tuple[Node, ...]
    #: If the chain is one add, the form in which the array may do it.
    linear: LinearForm | None = None

    @property
    def output(self) -> Tensor:
        """What it writes to memory."""
        return self.nodes[-1].output

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The same, as other kinds of layer give it."""
        return (self.output,)

    @property
    def inputs(self) -> list[Tensor]:
        """What it reads from memory."""
        nodes = self.head, *self.chain
        inner = {node.output for node in nodes}
        return [tensor for node in nodes for tensor in node.inputs if tensor not in inner]


def fuse(graph: Graph) -> list[Fusion]:
    """The layers, in an order in which they can run."""
    folded = fold_tables(graph)
    uses = Counter([*graph.outputs, *(tensor for node in folded for tensor in node.inputs)])
    # By output. A layer that grows moves to the end, where all that it now reads is ready.
    layers: dict[Tensor, Fusion] = {}
    done: list[Fusion] = []
    times = {node.output: time for time, node in enumerate(folded)}
    for node, nodes in folded.items():
        if isinstance(node, Update):
            # What reads the old state must not move past this.
            done += layers.values()
            layers.clear()
        layer = Fusion(node, (), nodes)
        made = sorted(layers.keys() & node.inputs, key=times.__getitem__, reverse=True)
        for producer in map(layers.__getitem__, made):
            if uses[producer.output] == 1 and (joined := _join(producer, node, nodes)):
                del layers[producer.output]
                layer = joined
                break
        layers[node.output] = layer
    return [*done, *layers.values()]


def _join(layer: Fusion, node: Node, own: tuple[Node, ...]) -> Fusion | None:
    head, nodes = layer.head, (*layer.nodes, *own)
    if isinstance(node, Elementwise) or (isinstance(node, UnitCall) and node.unit.elementwise):
        shape = layer.output.shape
        shapes = [shape]
        if isinstance(head, Product):
            shapes += [(1,) * ones + shape[-1:] for ones in range(len(shape))]
        # An input that is broadcast makes narrow tiles, which would slow the other nodes too.
        elif not isinstance(head, Elementwise) or any(t.shape != shape for t in head.inputs):
            return None
        if len(layer.chain) < LONGEST_CHAIN and all(t.shape in shapes for t in node.inputs):
            return Fusion(head, (*layer.chain, node), nodes)
    if isinstance(head, Pad) and isinstance(node, Conv) and len(head.widths) == 4:
        batch, (top, bottom), (left, right), channels = head.widths
        if head.value == node.input_zero and not any((*batch, *channels)):
            down, across = node.padding
            padding = (down[0] + top, down[1] + bottom), (across[0] + left, across[1] + right)
            return Fusion(replace(node, inputs=head.inputs, padding=padding), (), nodes)
    return None
