"""The step that gives each tensor its place in device memory."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tilemac_spec.commands import SLOTS
from tilemac_spec.memory import round_up

from ...errors import CompileError
from ..executable import Role, Slot
from .nest_fusion import Layer
from .nodes import Graph, Node, Tensor, Update
from .views import Aliases
from .weights import WeightPool

ARENA_SLOT, CONSTANT_SLOT, STATE_SLOT = range(3)
#: A tensor starts on a beat of the widest bus.
ALIGNMENT = 64


def owners(nodes: Sequence[Node], aliases: Aliases) -> dict[Tensor, Tensor]:
    """For each tensor that has no bytes of its own, the one whose bytes it shares."""
    found: dict[Tensor, Tensor] = {}
    for node in nodes:
        if isinstance(node, Update) or node.output in aliases:
            found[node.output] = found.get(node.inputs[0], node.inputs[0])
    return found


def _cursors(graph: Graph, first: int) -> tuple[dict[Tensor, int], list[Slot]]:
    """The slot that each moving update writes through. Those that move as far share one."""
    indices: dict[Tensor, int] = {}
    slots: dict[int, Slot] = {}
    for node in graph.nodes:
        if isinstance(node, Update) and (axis := node.moving_axis) is not None:
            state, value = node.inputs
            stride = state.nbytes // math.prod(state.shape[: axis + 1])
            positions = state.shape[axis] - node.start[axis] - value.shape[axis] + 1
            new = Slot(
                f"rows of {stride} bytes", Role.CURSOR, first + len(slots), (positions, stride)
            )
            slot = slots.get(stride, new)
            slots[stride] = slot._replace(shape=min(slot.shape, new.shape))
            indices[node.output] = slot.index
    if first + len(slots) > SLOTS:
        raise CompileError(f"states can have rows of {SLOTS - first} sizes, not {len(slots)}")
    return indices, list(slots.values())


def first_fit(
    sizes: Mapping[Tensor, int], lives: Mapping[Tensor, tuple[int, float]]
) -> dict[Tensor, range]:
    """Give each tensor the lowest offset that is free for its lifetime, the largest first."""
    tensors = sorted(lives, key=lambda tensor: -sizes[tensor])
    born, dies = np.reshape([lives[tensor] for tensor in tensors], (-1, 2)).T.copy()
    spans: list[range] = []
    for at, tensor in enumerate(tensors):
        # A long graph has many tensors and few alive at once, so NumPy picks those out.
        alive = np.flatnonzero((born[:at] <= dies[at]) & (born[at] <= dies[:at]))
        start, size = 0, sizes[tensor]
        for span in sorted(map(spans.__getitem__, alive.tolist()), key=lambda span: span.start):
            if span.start < start + size:
                start = max(start, span.stop)
        spans.append(range(start, start + size))
    return dict(zip(tensors, spans, strict=True))


class MemoryPlan:
    """The slot and the offset of each tensor, constants aside.

    An input or an output has a slot of its own, while there are slots left and unless `in_arena`.
    The states share one. All else lies in the arena, where tensors whose lifetimes do not overlap
    share bytes. `outputs` gives, by name, the tensor that holds each of the graph's outputs.
    The weights of float products lie in `pool`, if there is one, and else among the constants.

    The layers of each of the `cascades` run at the same time. `unstored` tensors are written only
    when layers run alone.
    """

    def __init__(
        self,
        graph: Graph,
        layers: Sequence[Layer],
        aliases: Aliases,
        outputs: dict[str, Tensor],
        *,
        in_arena: bool,
        pool: WeightPool | None = None,
        cascades: Sequence[range] = (),
        unstored: Collection[Tensor] = (),
    ) -> None:
        self.aliases, self.pool, self._owners = aliases, pool, owners(graph.nodes, aliases)
        self.pool_slot = STATE_SLOT + bool(graph.states)
        self._cursors, cursors = _cursors(graph, self.pool_slot + bool(pool))
        self._places: dict[Tensor, tuple[int, int]] = {}
        offset = 0
        for state in graph.states:
            self._places[state] = STATE_SLOT, offset
            offset += round_up(state.nbytes, ALIGNMENT)
        ports = [(tensor.name, Role.INPUT, tensor) for tensor in graph.inputs]
        ports += [(name, Role.OUTPUT, tensor) for name, tensor in outputs.items()]
        largest = sorted((self.owner(port[2]) for port in ports), key=lambda it: -it.nbytes)
        free = () if in_arena else range(self.pool_slot + bool(pool) + len(cursors), SLOTS)
        self._places |= {tensor: (index, 0) for tensor, index in zip(largest, free, strict=False)}
        lives = self._lifetimes(graph, layers, outputs)
        for cascade, tensor in itertools.product(cascades, lives):
            if tensor not in unstored:
                born, dies = lives[tensor]
                born = cascade[0] if born in cascade else born
                lives[tensor] = born, cascade[-1] if dies in cascade else dies
        self.arena_bytes = self._fill_arena(lives)

        slots = [Slot("arena", Role.ARENA, ARENA_SLOT, (self.arena_bytes,))] * bool(
            self.arena_bytes
        )
        for name, role, tensor in *ports, *((it.name, Role.STATE, it) for it in graph.states):
            index, offset = self.place(tensor)
            slots.append(Slot(name, role, index, tensor.shape, tensor.type, offset))
        # Slots get their memory in order, and the pool outlives a run's own.
        self.slots = (
            *[Slot("weights", Role.WEIGHTS, self.pool_slot)] * bool(pool),
            *slots,
            *cursors,
        )
        #: All that a run needs beside commands and constants.
        self.nbytes = self.arena_bytes + sum(
            round_up(slot.nbytes, ALIGNMENT) for slot in slots if slot.index != ARENA_SLOT
        )

    def owner(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes these are: another, after a folded view or an update."""
        return self._owners.get(tensor, tensor)

    def place(self, tensor: Tensor, *, written: bool = False) -> tuple[int, int]:
        """The slot and the offset of a tensor that is no constant."""
        slot, offset = self._places[self.owner(tensor)]
        return self._cursors.get(tensor, slot) if written else slot, offset

    def is_movable(self, slot: int) -> bool:
        """Whether no two tensors in a slot ever share bytes: the constants, states and weights."""
        return CONSTANT_SLOT <= slot < self.pool_slot + bool(self.pool)

    def _lifetimes(
        self, graph: Graph, layers: Sequence[Layer], outputs: dict[str, Tensor]
    ) -> dict[Tensor, tuple[int, float]]:
        """The first layer and the last during which each tensor of the arena holds its bytes."""
        born = dict.fromkeys(graph.inputs, -1)
        dies: dict[Tensor, float] = {}
        for now, layer in enumerate(layers):
            if layer.nodes[-1].output not in self.aliases:
                for tensor in map(self.owner, layer.outputs):
                    born.setdefault(tensor, now)
                dies |= dict.fromkeys(map(self.owner, (*layer.inputs, *layer.outputs)), now)
        given_back = (tensor for tensor in graph.outputs if tensor in graph.inputs)
        dies |= dict.fromkeys(map(self.owner, (*outputs.values(), *given_back)), math.inf)
        return {t: (now, dies.get(t, now)) for t, now in born.items() if t not in self._places}

    def _fill_arena(self, lives: dict[Tensor, tuple[int, float]]) -> int:
        spans = first_fit({tensor: round_up(tensor.nbytes, ALIGNMENT) for tensor in lives}, lives)
        self._places |= {tensor: (ARENA_SLOT, span.start) for tensor, span in spans.items()}
        return max((span.stop for span in spans.values()), default=0)
