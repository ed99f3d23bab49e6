"""A whole model's two pieces of memory: a constant image, and an arena."""

from typing import NamedTuple

import numpy as np

from tilemac_spec.commands import COMMAND_BYTES, SLOTS
from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ...compiler.executable import Role, Slot
from ...compiler.graph.memory import CONSTANT_SLOT
from ...compiler.graph.nodes import DTYPES
from ...compiler.graph.schedule import Schedule
from ...errors import CompileError
from ...runtime.graph.host_memory import check_host_memory
from .edges import Whole

#: A C compiler takes about a hundred times an array's size in memory.
MOST_IMAGE_BYTES = 64 << 20
MOST_ARENA_BYTES = 1 << 30
#: The arena's header, and its record of bindings.
_RECORD_BYTES = COMMAND_BYTES


class Place(NamedTuple):
    """Where a slot points: into the "arena" or the "image", or at each part's own "constants"."""

    memory: str
    offset: int = 0


class Part(NamedTuple):
    """One submission. The first and the last are offsets in the image."""

    commands: int
    count: int  # type: ignore[assignment]
    constants: int


class Layout(NamedTuple):
    """All that `struct tm_model` holds."""

    image: bytes
    parts: list[Part]
    arena_bytes: int
    #: Where the state ends, and the bindings start.
    scratch: int
    #: Each input's and output's offset in the arena, by its tensor's name.
    offsets: dict[str, int]
    #: The slots of the first run, and of the two that then take turns.
    slots: list[list[Place | None]]
    estimated_cycles: int


class _Image:
    """Aligned pieces, each of which is stored once."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, piece: bytes) -> int:
        if piece not in self._offsets:
            self._offsets[piece] = len(self.data)
            self.data += piece + bytes(-len(piece) % COMMAND_BYTES)
            _check_size("commands and weights", len(self.data), MOST_IMAGE_BYTES)
        return self._offsets[piece]


def lay_out(model: Whole, config: Config) -> Layout:
    """Compile the graph, and give everything its place."""
    if not config.lanes:
        raise CompileError("a model needs the vector unit, which lanes=0 leaves out")
    given = {it.tensor.name for it in model.inputs} | {it.tensor.name for it in model.states}
    if unknown := [tensor.name for tensor in model.graph.inputs if tensor.name not in given]:
        raise CompileError(f"the model cannot be written as C: no input gives it {unknown[0]!r}")
    weights = (getattr(node, "weights", None) for node in model.graph.nodes)
    _check_size("weights", sum(it.size for it in weights if it is not None), MOST_IMAGE_BYTES)
    schedule = Schedule(model.graph, config)
    _check_size("tensors", schedule.memory.nbytes, MOST_ARENA_BYTES)
    check_host_memory(schedule, config)
    executables, image = schedule.compile(), _Image()
    if not executables:
        raise CompileError("the model cannot be written as C: it leaves the device nothing to do")
    parts = [
        Part(image.add(it.commands), len(it.commands) // COMMAND_BYTES, image.add(it.constants))
        for it in executables
    ]

    slots = schedule.memory.slots
    named = {slot.name: slot for slot in slots if slot.role in (Role.INPUT, Role.OUTPUT)}
    turns: list[list[Place | None]] = [[None] * SLOTS for _ in range(3)]
    end = _RECORD_BYTES

    def take(nbytes: int) -> Place:
        nonlocal end
        start, end = end, end + round_up(nbytes, COMMAND_BYTES)
        return Place("arena", start)

    for state in model.states:
        read, written = (_own_slot(model, named, it.name) for it in (state.tensor, state.after))
        values = np.ascontiguousarray(state.initial, DTYPES[state.tensor.type]).tobytes()
        first, one, other = Place("image", image.add(values)), take(len(values)), take(len(values))
        for turn, pair in zip(turns, [(first, one), (one, other), (other, one)], strict=True):
            turn[read], turn[written] = pair

    scratch, bases = take(_RECORD_BYTES).offset, {}
    for index in sorted({slot.index for slot in slots if not turns[0][slot.index]}):
        bases[index] = take(max(it.offset + it.nbytes for it in slots if it.index == index))
    if any(it.constants for it in executables):
        bases[CONSTANT_SLOT] = Place("constants")
    turns = [[bases.get(index, place) for index, place in enumerate(turn)] for turn in turns]

    ports = (named[edge.tensor.name] for edge in (*model.inputs, *model.outputs))
    offsets = {slot.name: bases[slot.index].offset + slot.offset for slot in ports}
    cycles = sum(it.estimated_cycles for it in executables)
    return Layout(bytes(image.data), parts, end, scratch, offsets, turns, cycles)


def _own_slot(model: Whole, named: dict[str, Slot], name: str) -> int:
    """The slot of a state, which nothing may share, since it is bound elsewhere in each run."""
    slot, ports = named.get(name), {edge.tensor.name for edge in model.outputs}
    if not slot or name in ports or not slot.index:
        raise CompileError(
            f"the model cannot be written as C: its state {name!r} has no slot of its own. "
            f"Its inputs, outputs and states must be fewer than {SLOTS - 1}, counting states twice."
        )
    return slot.index


def _check_size(what: str, nbytes: int, most: int) -> None:
    if nbytes > most:
        raise CompileError(
            f"the model cannot be written as C: its {what} take {nbytes:,} bytes, "
            f"and the limit is {most:,}"
        )
