"""What each command does to the bytes, once it is known to be in range."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np

from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad, Store
from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from . import accesses, formats
from .grid import ADDRESS_SPACE, Grid
from .memory import Memory

#: The most operand values that one product converts to floats, which bounds the host's memory.
_PIECE = 1 << 20

#: A command's work, with its addresses worked out. It may be done again and again.
Action = Callable[[], object]


def _starts(grid: Grid) -> "itertools.chain[int]":
    return itertools.chain.from_iterable(run.tolist() for run in grid.runs())


def _row(start: int, width: int) -> slice | np.ndarray:
    """An index for one row of memory, which may wrap round the address space."""
    if start + width <= ADDRESS_SPACE:
        return slice(start, start + width)
    return np.arange(start, start + width) % ADDRESS_SPACE


class Datapath:
    """The on-chip memories, which start as zeros, and the commands that change them.

    Where a command's rows overlap the later must win, and NumPy promises no order within one
    assignment. Such commands go row by row; all others take one strided copy.
    """

    def __init__(self, config: Config, memory: Memory) -> None:
        self.config, self.memory = config, memory
        self.scratchpads = {kind: np.zeros(kind.size(config), np.int8) for kind in Scratchpad}
        self.accumulators = np.zeros((config.accumulator_rows, config.cols), np.int32)

    def load(self, load: Load, source: Grid, target: Grid) -> Action:
        """What copies from memory to a scratchpad."""
        scratchpad, memory = self.scratchpads[load.target].view(np.uint8), self.memory.array
        flip, planes = 0x80 * load.flip, target.view(scratchpad)
        if target.nests and not source.wraps:
            # At most the rows are split, into a transposing load's elements, so this is a view.
            rows = source.view(memory).reshape(planes.shape)
            if flip:
                return functools.partial(np.bitwise_xor, rows, flip, planes)
            return functools.partial(np.copyto, planes, rows)

        def row_by_row() -> None:
            targets = itertools.chain.from_iterable(planes)
            for start, row in zip(_starts(source), targets, strict=True):
                row[...] = memory[_row(start, load.length)].reshape(row.shape) ^ flip

        return row_by_row

    def fill(self, fill: Fill, target: Grid) -> None:
        """Set scratchpad bytes."""
        target.view(self.scratchpads[fill.target])[...] = fill.value

    def matmul(self, matmul: Matmul) -> Action:
        """What multiplies into the accumulators."""
        if accesses.matmul_target(matmul).nests:
            return self._all_tiles(matmul)
        return functools.partial(self._tile_by_tile, matmul)

    def _tile_by_tile(self, matmul: Matmul) -> None:
        for tile in range(matmul.tiles):
            alone = dataclasses.replace(
                matmul,
                tiles=1,
                activation=matmul.activation + tile * matmul.activation_tile_stride,
                weight=matmul.weight + tile * matmul.weight_tile_stride,
                accumulator=matmul.accumulator + tile * matmul.accumulator_tile_stride,
            )
            self._all_tiles(alone)()

    def _filter(self, matmul: Matmul) -> None:
        """The depthwise mode, for all tiles at once."""
        config, pads = self.config, self.scratchpads
        vectors = accesses.activations_used(matmul, config).view(pads[Scratchpad.ACTIVATION])
        (rows,) = accesses.weight_rows(matmul, config)
        sums = accesses.matmul_target(matmul).view(self.accumulators)[:, :, :, 0]
        if not matmul.accumulate:
            sums[...] = 0
        tiles, _, _, lines, points, channels = vectors.shape
        weights = rows.view(pads[Scratchpad.WEIGHT])[..., :channels]
        for tap_y, tap_x in itertools.product(range(matmul.taps_y), range(matmul.taps_x)):
            stream = vectors[:, tap_y, tap_x].reshape(tiles, -1, channels).astype(np.int32)
            stream -= matmul.activation_zero
            taps = weights[:, tap_y, tap_x, 0].astype(np.int32) - matmul.weight_zero
            total = np.zeros_like(stream)
            for age in range(min(matmul.depth, lines * points)):
                total[:, age:] += stream[:, : lines * points - age] * taps[:, age, None]
            image = total.reshape(tiles, lines, points, channels)
            sums[..., :channels] += image[:, matmul.lead_lines :, matmul.lead_points :]

    def _all_tiles(self, matmul: Matmul) -> Action:
        if matmul.depthwise:
            return functools.partial(self._filter, matmul)
        activations = accesses.activations_used(matmul, self.config).view(
            self.scratchpads[Scratchpad.ACTIVATION]
        )
        if matmul.activation_tile_stride == 0:
            activations = activations[:1]
        sums = accesses.matmul_target(matmul).view(self.accumulators)[:, :, 0]
        grids = accesses.weight_rows(matmul, self.config)
        runs = [grid.view(self.scratchpads[Scratchpad.WEIGHT]) for grid in grids]
        small = sums.shape[1] * matmul.depth <= _PIECE
        if matmul.format is Format.INT8 and activations.shape[:3] == (1, 1, 1) and small:
            return _plain_product(sums, activations, runs, matmul)
        return functools.partial(self._multiply, sums, activations, runs, matmul)

    def _multiply(
        self, sums: np.ndarray, activations: np.ndarray, runs: list[np.ndarray], matmul: Matmul
    ) -> None:
        """A piece's sums stay far below 2**53, so float64 holds them exactly."""
        tiles, vectors, cols = sums.shape
        if not matmul.accumulate:
            sums[...] = 0
        whole = matmul.format.step(self.config.rows)
        # A piece is some of one run's steps. Floats round after each step, so they go one by one.
        floats = matmul.format is Format.BF16
        stride = 1 if floats else max(1, _PIECE // (tiles * max(vectors, cols) * whole))
        for tap_y, tap_x in itertools.product(range(matmul.taps_y), range(matmul.taps_x)):
            rest = activations[:, tap_y, tap_x]
            for run in runs:
                for step in range(0, run.shape[3], stride):
                    right = run[:, tap_y, tap_x, step : step + stride]
                    length = right.shape[1] * whole * matmul.format.nbytes
                    left, rest = rest[..., :length], rest[..., length:]
                    left = left.reshape(len(left), vectors, -1)
                    _add_products(sums, left, right.reshape(tiles, -1, run.shape[-1]), matmul)

    def store(self, store: Store, source: Grid, target: Grid) -> None:
        """Write accumulators, and their bias, to memory."""
        planes = source.view(self.accumulators)
        bias = np.zeros(1, "<i4")
        if store.add_bias:
            bias = accesses.store_bias(store).view(self.scratchpads[Scratchpad.PARAMETER])
            bias = bias.view("<i4")

        def as_bytes(tiles: np.ndarray) -> np.ndarray:
            values = tiles.reshape(*tiles.shape[:-3], -1)[..., : store.columns]
            return np.add(values, bias, order="C").astype("<i4", copy=False).view(np.uint8)

        if target.nests and not target.wraps:
            target.view(self.memory.array)[...] = as_bytes(planes)
            return
        for start, row in zip(_starts(target), itertools.chain.from_iterable(planes), strict=True):
            self.memory.array[_row(start, target.width)] = as_bytes(row)


def _plain_product(
    sums: np.ndarray, activations: np.ndarray, runs: list[np.ndarray], matmul: Matmul
) -> Action:
    """The usual case: one matrix times all tiles, in pieces whose sums float32 holds exactly."""
    tiles, vectors, cols = sums.shape
    largest = (128 + abs(matmul.activation_zero)) * (128 + abs(matmul.weight_zero))
    by_vector, pieces = sums.transpose(1, 0, 2), list[np.ndarray]()
    for run in runs:
        steps = run[:, 0, 0].transpose(1, 2, 0, 3)
        stride = max(1, min(2**24 // largest, _PIECE // (tiles * cols)) // steps.shape[1])
        pieces += (steps[step : step + stride] for step in range(0, len(steps), stride))

    def multiply() -> None:
        if not matmul.accumulate:
            sums[...] = 0
        left = formats.centred(activations, matmul.activation_zero, np.float32).reshape(vectors, -1)
        for piece in pieces:
            right = formats.centred(piece, matmul.weight_zero, np.float32).reshape(-1, tiles * cols)
            products, left = left[:, : len(right)] @ right, left[:, len(right) :]
            np.add(by_vector, products.astype(np.int32).reshape(by_vector.shape), out=by_vector)

    return multiply


def _add_products(sums: np.ndarray, left: np.ndarray, stored: np.ndarray, matmul: Matmul) -> None:
    if matmul.format is Format.BF16:
        formats.add_float_pass(sums, left.view("<u2"), stored.view("<u2"))
        return
    right = formats.expand(stored, matmul.format, matmul.weight_zero)[:, : left.shape[2]]
    products = formats.centred(left, matmul.activation_zero) @ right
    sums += products.astype(np.int64).astype(np.int32)
