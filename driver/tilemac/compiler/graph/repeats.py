"""Layers that repeat, as a transformer's blocks do, are lowered once and then relocated.

The layers are cut into segments, each of which starts on an empty chip once the last has finished.
Segments that differ only in their constants and states have the same commands but for offsets.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tilemac_spec.commands import COMMAND_BYTES, Command, Load, Unit
from tilemac_spec.config import Config
from tilemac_spec.encoding import OPCODES, layout
from tilemac_spec.mailbox import MAX_COMMANDS

from ..cost import timing
from ..executable import Role
from ..tile.ir import MemorySpace
from ..tile.layout import capacity
from .builder import Builder
from .memory import STATE_SLOT, MemoryPlan
from .nest import Nest
from .nest_fusion import Insert, Layer
from .nodes import Broadcast, Slice, Transpose, Update

#: A cut idles the array for about a third of the time that it takes to fill the weight scratchpad.
#: A segment lasts at least so many fills.
_LEAST_FILLS = 64
_UNITS = np.array([OPCODES[code].UNIT if code in OPCODES else 0 for code in range(256)])

#: A slot and an offset.
Place = tuple[int, int]


class Lowered(NamedTuple):
    """A segment's commands, a row of bytes for each, and its useful multiply-accumulates."""

    records: np.ndarray
    macs: int


class SegmentTooLong(Exception):
    """One segment has more commands than a submission holds."""


def cut_into_segments(layers: Sequence[Layer], config: Config) -> list[list[Layer]]:
    """Cut only before the longest kind of layer that repeats, so that the segments repeat too."""
    cycles = [_least_cycles(layer, config) for layer in layers]
    forms = [layer.form if isinstance(layer, Nest) else None for layer in layers]
    counts = Counter(forms)
    repeated = (at for at, form in enumerate(forms) if form and counts[form] > 1)
    longest = max(repeated, key=cycles.__getitem__, default=None)
    least = _LEAST_FILLS * capacity(MemorySpace.WEIGHT, config) / timing.rate(config)
    segments: list[list[Layer]] = [[]]
    so_far = 0.0
    for layer, form, own in zip(layers, forms, cycles, strict=True):
        if longest is not None and form == forms[longest] and so_far >= least:
            segments.append([])
            so_far = 0
        segments[-1].append(layer)
        so_far += own
    return segments


def _least_cycles(layer: Layer, config: Config) -> float:
    if not isinstance(layer, Nest) or not (product := layer.form.product):
        return 0
    array = math.prod(layer.form.sizes) * product.depth / (config.rows * config.cols)
    return max(array, layer.weights.nbytes / timing.rate(config) if layer.weights else 0)


def lower_segments(
    segments: list[list[Layer]],
    memory: MemoryPlan,
    builder: Builder,
    lower: Callable[[list[Layer]], bytes],
) -> list[Lowered]:
    """`lower` gives the commands of a segment unlike any before, and adds it to the builder."""
    cursors = [slot.index for slot in memory.slots if slot.role is Role.CURSOR]
    known: dict[Hashable, tuple[bytes, list[Place], int]] = {}
    lowered = []
    for segment in segments:
        numbers: dict[Place, int] = {}
        key = tuple(_signature(layer, memory, builder, numbers) for layer in segment)
        if key not in known:
            before = builder.macs
            known[key] = lower(segment), list(numbers), builder.macs - before
        commands, places, macs = known[key]
        records = np.frombuffer(commands, np.uint8).reshape(-1, COMMAND_BYTES).copy()
        _relocate(records, dict(zip(places, numbers, strict=True)), cursors)
        lowered.append(Lowered(records, macs))
    return lowered


def join_segments(segments: list[Lowered]) -> Iterator[tuple[bytes, int]]:
    """The commands and the multiply-accumulates of as few submissions as can hold them."""
    submissions, length = [segments[:1]], len(segments[0].records)
    for earlier, segment in itertools.pairwise(segments):
        if (length := length + len(segment.records)) <= MAX_COMMANDS:
            _wait_for(earlier.records, segment.records)
            submissions[-1].append(segment)
        else:
            submissions.append([segment])
            length = len(segment.records)
    for parts in submissions:
        yield b"".join(it.records.data for it in parts), sum(it.macs for it in parts)


def _signature(
    layer: Layer, memory: MemoryPlan, builder: Builder, numbers: dict[Place, int]
) -> Hashable:
    """All that a layer's commands depend on. Each place that can be moved gets a number."""

    def named(place: Place) -> Hashable:
        return (
            (place[0], None, numbers.setdefault(place, len(numbers)))
            if memory.is_movable(place[0])
            else place
        )

    if isinstance(layer, Nest):
        kept = [layer.tensors.index(tensor) for tensor in layer.outputs]
        places = [builder.place(tensor) for tensor in (*layer.inputs, *layer.outputs)]
        places += [builder.weights(layer.weights)] if layer.weights else []
        slots = [builder.place(tensor, written=True)[0] for tensor in layer.outputs]
        return layer.form, *kept, *slots, *map(named, places)
    if layer.output in memory.aliases:
        return None
    if not isinstance(node := layer.head, Insert | Update | Transpose | Slice | Broadcast):
        return layer
    fields = [getattr(node, it.name) for it in dataclasses.fields(node)[3:]]
    aliases = [memory.aliases[tensor] for tensor in (*node.inputs, node.output)]
    return (
        type(node).__name__,
        *fields,
        *((it.region, named(builder.place(it.base))) for it in aliases),
    )


def _field(records: np.ndarray, kind: type[Command], name: str) -> tuple[np.ndarray, int, int]:
    """A word of each record that holds a field, and that field's shift and mask."""
    (field,) = (it for it in layout(kind) if it.name == name)
    byte, shift = divmod(field.offset, 8)
    return np.ndarray(len(records), "<i8", records, byte, COMMAND_BYTES), shift, field.high


def _relocate(records: np.ndarray, moves: dict[Place, Place], cursors: list[int]) -> None:
    """Move each address with the place that it lies in: the last one before it in its slot."""
    if all(old == new for old, new in moves.items()):
        return
    starts = np.array([slot << 32 | offset for slot, offset in sorted(moves)])
    steps = np.array([moves[old][1] - old[1] for old in sorted(moves)])
    for opcode in np.unique(records[:, 0]).tolist():
        if hasattr(kind := OPCODES[opcode], "slot"):
            words, shift, mask = _field(records, kind, "slot")
            slots = words >> shift & mask
            slots[np.isin(slots, cursors)] = STATE_SLOT
            chosen = (records[:, 0] == opcode) & np.isin(slots, starts >> 32)
            words, shift, mask = _field(records, kind, "offset")
            addresses = slots[chosen] << 32 | words[chosen] >> shift & mask
            words[chosen] += steps[np.searchsorted(starts, addresses, "right") - 1] << shift


def _wait_for(earlier: np.ndarray, records: np.ndarray) -> None:
    """All of a segment's work starts with its first load, and ends with its last store."""
    last = np.flatnonzero(_UNITS[earlier[:, 0]] == Unit.STORE)[-1]
    first = np.flatnonzero(_UNITS[records[:, 0]] == Unit.LOAD)[0]
    waits, shift, _ = _field(records, Load, "wait")
    # A load that waits for a store of its own segment follows the earlier ones too.
    if not waits[first] >> shift & Unit.STORE:
        waits[first] |= Unit.STORE << shift
        signals, shift, _ = _field(earlier, Load, "signal")
        signals[last] |= Unit.LOAD << shift
