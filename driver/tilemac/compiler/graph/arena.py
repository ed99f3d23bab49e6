"""The step that gives each tensor its place in one buffer, shared by lifetime."""

from collections.abc import Sequence

from ..tile.layout import round_up
from .fuse import Layer
from .nodes import Graph, Reshape, Tensor

#: A tensor starts on a beat of the widest bus.
ALIGNMENT = 64


class Arena:
    """The places of a graph's tensors, constants aside. The largest are placed first."""

    def __init__(self, graph: Graph, layers: Sequence[Layer]) -> None:
        self._owners: dict[Tensor, Tensor] = {}
        # The first layer and the last during which each tensor holds its bytes.
        lives = dict.fromkeys(graph.inputs, (-1, -1))
        for now, layer in enumerate(layers):
            if isinstance(layer.head, Reshape):
                self._owners[layer.output] = self.owner(layer.inputs[0])
            else:
                lives[layer.output] = now, now
                self._extend(lives, layer.inputs, now)
        self._extend(lives, graph.outputs, len(layers))

        self._spans: dict[Tensor, range] = {}
        for tensor in sorted(lives, key=lambda tensor: -tensor.nbytes):
            born, dies = lives[tensor]
            taken = [
                s for t, s in self._spans.items() if lives[t][0] <= dies and born <= lives[t][1]
            ]
            start, size = 0, round_up(tensor.nbytes, ALIGNMENT)
            for span in sorted(taken, key=lambda span: span.start):
                if span.start < start + size:
                    start = max(start, span.stop)
            self._spans[tensor] = range(start, start + size)
        self.nbytes = max((span.stop for span in self._spans.values()), default=0)

    def owner(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes these are: another, if this one is a reshape."""
        return self._owners.get(tensor, tensor)

    def offset(self, tensor: Tensor) -> int:
        """Where a tensor that is no constant starts."""
        return self._spans[self.owner(tensor)].start

    def _extend(
        self, lives: dict[Tensor, tuple[int, int]], tensors: Sequence[Tensor], until: int
    ) -> None:
        for owner in map(self.owner, tensors):
            if owner.values is None:
                lives[owner] = lives[owner][0], until
