"""Prologue and epilogue peeling, which shortens the times when only one unit has work.

The array idles until the first dot's tiles have arrived, and again while the last sums are stored.
Cutting those operations into pieces lets the units overlap there too, and leaves the tiles in
between large. The pieces use the addresses of the whole, so a tile that is reused stays whole.
"""

import itertools
from dataclasses import replace

from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ..cost import timing
from ..tile.ir import Dot, Load, PlacedOp, Store, View
from ..tile.layout import ceil_div
from ..tile.windows import POINT

#: A piece that saves fewer cycles than this is not worth its commands.
SHORTEST_PIECE = 32
#: An operation is cut no finer than this.
MOST_PIECES = 16
#: No more of the first dots are cut. The array then waits for any that the loads are late for.
MOST_DOTS = 2


def peel(ops: list[PlacedOp], config: Config) -> list[PlacedOp]:
    """The same program, with small first loads and a small last store."""
    return _peel_epilogue(_peel_prologue(ops, config), config)


def _peel_prologue(ops: list[PlacedOp], config: Config) -> list[PlacedOp]:
    """Cut the first dots and their loads along the depth, until the loads are safely ahead."""
    peeled: list[PlacedOp] = []
    done = 0
    lead = 0.0  # cycles by which the array's work outlasts the loads
    others = ((index, op) for index, op in enumerate(ops) if not isinstance(op, Load))
    for index, op in itertools.islice(others, MOST_DOTS):
        if not (isinstance(op, Dot) and _is_flat(op)):
            break
        loads = [load for load in ops[done:index] if isinstance(load, Load)]
        depth = op.b.type.array_format.step(config.rows)
        steps = ceil_div(op.a.columns, depth)
        load_step = sum(_load_cycles(load.source, config) for load in loads) / steps
        array_step = _dot_cycles(op, config) / steps
        if lead >= load_step * steps or array_step <= load_step or not _can_cut(op, loads, config):
            break
        fewest = max(ceil_div(steps, MOST_PIECES), int(SHORTEST_PIECE / load_step), 1)
        step = 0
        while step < steps:
            count = min(max(fewest, int(lead / load_step)), steps - step)
            peeled += _depth_piece(op, loads, step * depth, count * depth)
            lead = max(0, lead - count * load_step) + count * array_step
            step += count
        done = index + 1
    return peeled + ops[done:]


def _is_flat(dot: Dot[View]) -> bool:
    return dot.window == POINT and dot.tile.planes == 1 and not dot.depthwise


def _can_cut(dot: Dot[View], loads: list[Load[View]], config: Config) -> bool:
    # Weight rows that overlap the next row's place would make each piece wait for the last.
    apart = dot.b.pitch >= round_up(dot.b.columns, config.cols) * dot.b.type.nbytes
    whole = not any(load.transpose or load.in_place for load in loads)
    return apart and whole and all(load.tile in (dot.a, dot.b) for load in loads)


def _depth_piece(dot: Dot[View], loads: list[Load[View]], start: int, depth: int) -> list[PlacedOp]:
    depth = min(depth, dot.a.columns - start)
    of_a, of_b = (0, dot.a.rows, start, depth), (start, depth, 0, dot.b.columns)
    piece: list[PlacedOp] = []
    for load in loads:
        part = of_a if load.tile == dot.a else of_b
        piece.append(Load(load.tile.part(*part), load.source.part(*part)))
    a, b = dot.a.part(*of_a), dot.b.part(*of_b)
    piece.append(replace(dot, a=a, b=b, accumulate=dot.accumulate or start > 0))
    return piece


def _peel_epilogue(ops: list[PlacedOp], config: Config) -> list[PlacedOp]:
    """Cut the last dot and its store along the rows, halving what is left each time."""
    last_dot = next((i for i in reversed(range(len(ops))) if isinstance(ops[i], Dot)), None)
    if last_dot is None:
        return ops
    dot, between, store = ops[last_dot], ops[last_dot + 1 : -1], ops[-1]
    if not (isinstance(dot, Dot) and isinstance(store, Store) and store.tile == dot.tile):
        return ops
    if not (_is_flat(dot) and all(isinstance(o, Load) and o.tile == store.bias for o in between)):
        return ops
    peeled = ops[:last_dot] + between
    height, width = dot.tile.rows, dot.tile.columns
    # A pass of fewer vectors than its weights take cycles to load is no quicker.
    shortest_pass = timing.pass_cycles(1, config, dot.b.type.array_format)
    fewest = max(shortest_pass, SHORTEST_PIECE * config.bus_bytes // (4 * width))
    row = 0
    while left := height - row:
        rows = left // 2 if left >= 2 * fewest else left
        sums = dot.tile._replace(offset=dot.tile.offset + row, rows=rows)
        peeled.append(replace(dot, tile=sums, a=dot.a.part(row, rows, 0, dot.a.columns)))
        peeled.append(Store(store.target.part(row, rows, 0, width), sums, store.bias))
        row += rows
    return peeled


def _load_cycles(source: View, config: Config) -> float:
    length = source.columns * source.type.nbytes
    reads = timing.traffic(source.stored_rows, length, source.pitch, config)
    return reads.cycles(config)


def _dot_cycles(dot: Dot[View], config: Config) -> int:
    format = dot.b.type.array_format
    steps = ceil_div(dot.a.columns, format.step(config.rows))
    passes = steps * ceil_div(dot.b.columns, config.cols)
    return passes * timing.pass_cycles(dot.a.rows, config, format)
