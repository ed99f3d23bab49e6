"""The step that gathers float nodes into nests, and keeps the layers in an order that can run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tilemac_spec.config import Config

from ..ops.nests.tiling import is_worth_fusing
from .float_nodes import FloatStep, Reduce, ScaledMatMul
from .fuse import Fusion
from .nest import Nest, Work, join, start_nest, start_product, work_of
from .nodes import Broadcast, Concat, Node, Slice, Tensor, Transpose, Update
from .region import Region
from .shuffles import Shuffle
from .views import Alias, Aliases, viewed

Layer = Fusion | Nest


@dataclass(frozen=True, eq=False, kw_only=True)
class Insert(Node):
    """One input of a Concat, which it writes to the output from `start`."""

    start: tuple[int, ...]


@dataclass(eq=False)
class _Entry:
    """A layer, its place in the order, and the tensors whose bytes it reads and writes."""

    layer: Layer
    time: int
    reads: set[Tensor] = field(default_factory=set)
    writes: set[Tensor] = field(default_factory=set)


def fuse_nests(
    layers: Sequence[Fusion], outputs: Iterable[Tensor], aliases: Aliases, config: Config
) -> list[Layer]:
    """The same layers, with every float node in a nest, and each copy in the nest that it reads."""
    return _Fuser([part for it in layers for part in _parts(it)], outputs, aliases, config).run()


def _parts(layer: Fusion) -> Iterator[Fusion]:
    if not isinstance(node := layer.head, Concat):
        yield layer
        return
    start = [0] * len(node.output.shape)
    for tensor in node.inputs:
        part = Insert(name=node.name, inputs=(tensor,), output=node.output, start=tuple(start))
        start[node.axis] += tensor.shape[node.axis]
        yield Fusion(part, (), (part,))


def written_part(node: Insert | Update, whole: Region) -> Region:
    """The part of its output that a node writes."""
    sizes = zip(node.start, node.inputs[-1].shape, strict=True)
    return whole.cut(*(range(start, start + size) for start, size in sizes))


class _Fuser:
    def __init__(
        self, layers: list[Fusion], outputs: Iterable[Tensor], aliases: Aliases, config: Config
    ) -> None:
        self._layers, self._aliases, self._config = layers, aliases, config
        #: The nodes that read each tensor's bytes, with None for the graph's caller.
        self._readers: dict[Tensor, list[Node | None]] = defaultdict(list)
        #: The state of which each update's output is a version.
        self._states: dict[Tensor, Tensor] = {}
        for tensor in outputs:
            self._readers[aliases[tensor].base].append(None)
        for layer in layers:
            if isinstance(layer.head, Update):
                self._states[layer.output] = self._bytes_of(layer.inputs[0])
            for tensor in () if layer.output in aliases else layer.inputs:
                self._readers[aliases[tensor].base].append(layer.head)
        self._entries: list[_Entry] = []
        self._makers: dict[Tensor, _Entry] = {}
        self._last_read: dict[Tensor, int] = defaultdict(int)
        self._last_write: dict[Tensor, int] = defaultdict(int)
        self._now = 0

    def run(self) -> list[Layer]:
        for self._now, layer in enumerate(self._layers, 1):  # noqa: B020
            self._add(layer)
        layers = [entry.layer for entry in sorted(self._entries, key=lambda entry: entry.time)]
        return [self._with_outputs(it) if isinstance(it, Nest) else it for it in layers]

    def _bytes_of(self, tensor: Tensor) -> Tensor:
        return self._states.get(base := self._aliases[tensor].base, base)

    def _add(self, layer: Fusion) -> None:
        node = layer.head
        if node.output in self._aliases:
            self._entries.append(_Entry(layer, self._now))
            return
        reads = {self._bytes_of(it) for it in layer.inputs if it.values is None}
        written, work = self._bytes_of(layer.output), self._work(node)
        entry = work and self._join(work, reads, written)
        if not entry:
            self._entries.append(entry := _Entry(layer, self._now))
            if isinstance(node, ScaledMatMul):
                entry.layer = start_product(node, self._aliases, self._config)
            elif work and work.op:
                entry.layer = start_nest(work)
        entry.reads |= reads
        entry.writes.add(written)
        self._makers[layer.output] = entry
        for times, tensors in (self._last_read, entry.reads), (self._last_write, entry.writes):
            for tensor in tensors:
                times[tensor] = max(times[tensor], entry.time)

    def _work(self, node: Node) -> Work | None:
        if isinstance(node, FloatStep | Reduce | Shuffle):
            return work_of(node, self._aliases)
        if not isinstance(node, Insert | Update | Transpose | Slice | Broadcast):
            return None
        (base, source), target = self._aliases[node.inputs[-1]], self._aliases[node.output].region
        if isinstance(node, Insert | Update):
            target = written_part(node, target)
        else:
            source = viewed(node, source) or source
        return Work(node, None, Alias(node.output, target), (Alias(base, source),))

    def _join(self, work: Work, reads: set[Tensor], written: Tensor) -> _Entry | None:
        """Add a node to a nest that makes what it reads, or to the last, which may read it too."""
        makers = {self._makers.get(it.base) for it in work.operands} - {None}
        ordered = sorted(filter(None, makers), key=lambda entry: -entry.time)
        last = next((it for it in reversed(self._entries) if it.writes), None)
        if last and isinstance(last.layer, Nest) and not last.layer.form.product:
            ordered += [last] * (last not in makers)
        for entry in ordered:
            nest, time = entry.layer, entry.time
            if not isinstance(nest, Nest) or written in entry.reads:
                continue
            # A block of a nest cannot wait for all the blocks to write their parts of a tensor.
            parts = {
                self._bytes_of(it.output) for it in nest.nodes if isinstance(it, Insert | Update)
            }
            stays = (
                self._last_read[written]
                < time
                >= max(map(self._last_write.__getitem__, reads), default=0)
            )
            moves = all(self._last_read[it] <= time for it in entry.writes)
            moves = moves and all(self._last_write[it] <= time for it in entry.reads)
            if (stays or moves) and not parts & reads and (joined := self._joined(nest, work)):
                entry.layer, entry.time = joined, time if stays else self._now
                return entry
        return None

    def _joined(self, nest: Nest, work: Work) -> Nest | None:
        if not (joined := join(nest, work)):
            return None
        kept = frozenset(map(joined.tensors.index, self._with_outputs(joined).outputs))
        if not is_worth_fusing(joined.form, kept, self._config):
            return None
        # What only a reduction reads belongs with it, where it is never stored.
        readers = self._readers[work.node.output]
        if work.op and readers and all(it is readers[0] for it in readers):
            reader = readers[0]
            if isinstance(reader, Reduce) and not self._joined(
                joined, work_of(reader, self._aliases)
            ):
                return None
        return joined

    def _with_outputs(self, nest: Nest) -> Nest:
        inside = set(nest.nodes)
        outputs = (
            node.output
            for node in nest.nodes
            if isinstance(node, Update) or not inside.issuperset(self._readers[node.output])
        )
        return replace(nest, outputs=tuple(dict.fromkeys(outputs)))
