"""Layers that pass their images to each other on the chip, as a `ChipPlan` has them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tilemac_spec.config import Config

from ..graph.builder import Builder, Fragment
from ..graph.cascades import (
    ACTIVATION,
    PARAMETER,
    Cascade,
    ChipPlan,
    Resident,
    rows_read,
    space_read,
)
from ..graph.fuse import Fusion
from ..graph.line_buffers import Home, LineBuffer, OnChip
from ..graph.nodes import Conv, Pool
from ..tile import parts
from ..tile.layout import capacity
from .conv import ConvLowering
from .pool import pool


def write_layers(
    builder: Builder,
    layers: Sequence[Fusion],
    plan: ChipPlan,
    config: Config,
    through_memory: Callable[[Fusion], Iterator[Fragment]],
) -> None:
    """Add all the layers. Those that have no image on the chip go `through_memory`."""
    stretches = _stretches(plan.residents)
    chip, left, stop = OnChip(), config, 0
    for cascade in plan.cascades:
        if residents := stretches.get(first := cascade.layers.start):
            chip, left = _reserve(builder, residents, config)
            chip.unstored, stop = plan.unstored, max(it.layers.stop for it in residents.values())
        blocks = (
            _blocks(layers, cascade, chip, left) if first < stop else through_memory(layers[first])
        )
        for block in blocks:
            block(builder)


def _stretches(residents: dict[Home, Resident]) -> dict[int, dict[Home, Resident]]:
    """The images of each run of layers that starts and ends with none, by its first layer."""
    stretches: dict[int, dict[Home, Resident]] = {}
    start = stop = 0
    for home, resident in sorted(residents.items(), key=lambda it: it[1].layers.start):
        start = resident.layers.start if resident.layers.start >= stop else start
        stop = max(stop, resident.layers.stop)
        stretches.setdefault(start, {})[home] = resident
    return stretches


def _reserve(
    builder: Builder, residents: dict[Home, Resident], config: Config
) -> tuple[OnChip, Config]:
    """One tile in each scratchpad for all of these, and a Config of the room that is left."""
    chip, left = OnChip(), {}
    for space in ACTIVATION, PARAMETER:
        if mine := {home: it for home, it in residents.items() if home[1] is space}:
            size = max(it.offset + it.layout.nbytes for it in mine.values())
            heap = parts.empty(builder.kernel, size, 1, next(iter(mine))[0].type)
            chip.buffers |= {at: LineBuffer(it.layout, heap, it.offset) for at, it in mine.items()}
            free = capacity(space, config) - size - config.activation_bytes
            left[f"{space.name.lower()}_kib"] = free // 1024
    return chip, replace(config, **left)  # type: ignore[arg-type]


def _blocks(
    layers: Sequence[Fusion], cascade: Cascade, chip: OnChip, config: Config
) -> Iterator[Fragment]:
    """Each layer is a step behind the one before, so it seldom waits for that one's last results.

    The last goes first, so that a ring's rows have been read before more are written.
    """
    members, steps = [layers[number] for number in cascade.layers], len(cascade.bands[0])
    if isinstance(head := members[0].head, Pool):
        yield _moving(members[0], 0, 0, chip)
        yield from pool(head, config, chip)
        return
    lowerings = [ConvLowering(layer, config, chip=chip, steps=steps) for layer in members]
    for turn in range(steps + len(members) - 1):
        for place in reversed(range(max(0, turn - steps + 1), min(turn + 1, len(members)))):
            if rows := cascade.bands[place][turn - place]:
                conv = members[place].head
                assert isinstance(conv, Conv)
                yield _moving(members[place], rows_read(conv, rows).start, rows.start, chip)
                yield from lowerings[place].blocks(rows if steps > 1 else None)


def _moving(layer: Fusion, source_row: int, row: int, chip: OnChip) -> Fragment:
    """Make a layer's images ready: its first from `source_row` on, and the others from `row`."""

    def move(builder: Builder) -> None:
        for place, tensor in enumerate(layer.inputs):
            if buffer := chip.buffers.get((tensor, space_read(layer, place))):
                buffer.move_to(builder.kernel, row if place else source_row)

    return move
