"""The step that chooses which images stay on the chip between convolutions and pools.

An image that fits stays whole. Layers joined by larger ones form a cascade, which works through
them in bands of rows, and keeps only a ring of each. All other images pass through memory.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tilemac_spec.config import Config

from ..cost import timing
from ..ops.cuts import spans
from ..tile.ir import MemorySpace
from ..tile.layout import capacity, ceil_div, limits
from ..tile.windows import NO_PADDING, POINT
from .fuse import Fusion
from .line_buffers import Home, LineLayout, laps_for
from .memory import first_fit
from .nodes import Conv, Pool, Tensor

ACTIVATION, PARAMETER = MemorySpace.ACTIVATION, MemorySpace.PARAMETER
#: The share of each scratchpad that is left for the tiles that layers load.
_LEFT = {ACTIVATION: 1 / 4, PARAMETER: 1 / 2}
#: What a step of a layer costs besides its columns' values, and the wait for a trip through memory.
_STEP_CYCLES, _TRIP_CYCLES = 100, 110
_LONGEST_CASCADE = 8
#: The choices of whole images that the search keeps at each layer.
_BEAM = 8


class Cascade(NamedTuple):
    """Layers that take turns, by number. `bands` has the rows that each makes in each step."""

    layers: range
    bands: tuple[tuple[range, ...], ...]


class Resident(NamedTuple):
    """An image on the chip from the first of `layers` to the last."""

    layout: LineLayout
    layers: range
    offset: int = 0


class ChipPlan(NamedTuple):
    """Each layer is in one of the `cascades`, perhaps alone."""

    cascades: list[Cascade]
    residents: dict[Home, Resident]
    unstored: frozenset[Tensor]


class _Route(NamedTuple):
    """The best way found to the end of some layer."""

    cycles: float
    cascades: tuple[Cascade, ...]
    layouts: tuple[tuple[Tensor, LineLayout], ...]


def image_shape(tensor: Tensor) -> tuple[int, int, int]:
    """A tensor's rows, columns and channels. Any batch is taken as more rows."""
    *rows, columns, channels = (1, 1, *tensor.shape)
    return math.prod(rows), columns, channels


def rows_read(conv: Conv, rows: range) -> range:
    """The rows of its input, and of its padding, under these rows of its output."""
    start = rows.start * conv.window.stride[0] - conv.padding[0][0]
    return range(start, start + conv.window.span(0, len(rows)))


def space_read(layer: Fusion, place: int) -> MemorySpace:
    """The scratchpad in which a layer looks for the input at this place."""
    for_array = isinstance(layer.head, Conv) and (not place or layer.linear)
    return ACTIVATION if for_array else PARAMETER


def plan_chip(layers: Sequence[Fusion], outputs: Collection[Tensor], config: Config) -> ChipPlan:
    """The plan with the least estimated traffic and overhead. `outputs` must reach memory."""
    planner = _Planner(layers, outputs, config)
    room = budget = _room(ACTIVATION, config)
    while True:
        route = planner.search(budget)
        residents = planner.place(route, dict(route.layouts), ACTIVATION)
        if _top(residents) <= room:
            break
        # The images fit at every moment, but leave gaps between them.
        budget = budget * 7 // 8
    residents |= planner.choose_operands(route, residents)
    unstored = (it for it, _ in residents if planner.readers[it].keys() <= _spaces(it, residents))
    return ChipPlan(list(route.cascades), residents, frozenset(unstored))


def _room(space: MemorySpace, config: Config) -> int:
    """The array and the vector unit may read a little past the last image."""
    size = capacity(space, config)
    return max(0, size - 1024 * math.ceil(size / 1024 * _LEFT[space]) - config.activation_bytes)


def _top(residents: dict[Home, Resident]) -> int:
    return max((it.offset + it.layout.nbytes for it in residents.values()), default=0)


def _spaces(tensor: Tensor, homes: Collection[Home]) -> set[MemorySpace]:
    return {space for space in _LEFT if (tensor, space) in homes}


def _works_in_rows(layer: Fusion) -> bool:
    node = layer.head
    flat = isinstance(node, Conv) and node.window == POINT and node.padding == NO_PADDING
    return flat or (isinstance(node, Conv | Pool) and node.output.shape[0] == 1)


class _Planner:
    def __init__(
        self, layers: Sequence[Fusion], outputs: Collection[Tensor], config: Config
    ) -> None:
        self._layers, self._config = layers, config
        #: Each tensor's readers, by the scratchpad that they could find it in. None is for memory.
        self.readers: dict[Tensor, dict[MemorySpace | None, list[int]]] = defaultdict(dict)
        self._makers: dict[Tensor, int] = {}
        # An image cannot outlast another kind of layer, which expects the whole chip.
        within_reach: set[Tensor] = set()
        for number, layer in enumerate(layers):
            within_reach = within_reach if _works_in_rows(layer) else set()
            for place, tensor in enumerate(layer.inputs):
                space = space_read(layer, place)
                reached = tensor in within_reach and (
                    not place or tensor.shape == layer.output.shape
                )
                self.readers[tensor].setdefault(space if reached else None, []).append(number)
            # The images share one tile, so they have one type.
            type = next(iter(self._makers), layer.output).type
            if _works_in_rows(layer) and layer.output.type is type and type.nbytes == 1:
                within_reach.add(layer.output)
                self._makers[layer.output] = number
        for tensor in outputs:
            self.readers[tensor].setdefault(None, [])
        self._whole = functools.cache(self._whole_layout)
        self._banded = functools.cache(self._in_bands)

    def search(self, budget: int) -> _Route:
        """Dynamic programming over the layers, whose state is the whole images that are alive."""
        routes: list[dict[frozenset[Tensor], _Route]] = [{} for _ in range(len(self._layers) + 1)]
        routes[0][frozenset()] = _Route(0, (), ())
        for start, found in enumerate(routes[:-1]):
            for alive, so_far in sorted(found.items(), key=lambda it: it[1].cycles)[:_BEAM]:
                for held, more in self._moves(start, alive, budget):
                    stop = more.cascades[0].layers.stop
                    state = frozenset(t for t in held if self.readers[t][ACTIVATION][-1] >= stop)
                    cycles = so_far.cycles + more.cycles
                    if state not in routes[stop] or cycles < routes[stop][state].cycles:
                        cascades = so_far.cascades + more.cascades
                        routes[stop][state] = _Route(
                            cycles, cascades, so_far.layouts + more.layouts
                        )
        return routes[-1][frozenset()]

    def _moves(
        self, start: int, alive: frozenset[Tensor], budget: int
    ) -> Iterator[tuple[frozenset[Tensor], _Route]]:
        """Each cascade from this layer on, with its output in memory and with it on the chip."""
        for stop in range(start + 1, min(start + _LONGEST_CASCADE, len(self._layers)) + 1):
            layers, output = range(start, stop), self._layers[stop - 1].output
            for layout in None, *filter(None, [self._whole(output)]):
                held = alive | {output} if layout else alive
                room = budget - sum(it.nbytes for it in map(self._whole, held) if it)
                if (room >= 0 or not held) and (route := self._fitting(layers, room)):
                    kept = ((output, layout),) if layout else ()
                    cycles = route.cycles + (self._keeping if layout else self._spilling)(output)
                    yield held, _Route(cycles, route.cascades, route.layouts + kept)
            if not self._can_go_on(layers, budget):
                return

    def _can_go_on(self, layers: range, budget: int) -> bool:
        """Whether the next layer can join a cascade. All the weights must stay on the chip."""
        output = self._layers[layers[-1]].output
        if self.readers[output].get(ACTIVATION) != [layers.stop] or output.nbytes < budget / 4:
            return False
        joined = self._layers[layers.start : layers.stop + 1]
        weights = sum(self._weight_bytes(layer) for layer in joined)
        operands = {tensor for layer in joined for tensor in layer.inputs[1:]}
        apart = operands.isdisjoint(layer.output for layer in joined)
        return apart and weights <= capacity(MemorySpace.WEIGHT, self._config) * 3 / 4

    def _weight_bytes(self, layer: Fusion) -> float:
        """Roughly. A depthwise layer's take up to a tile for each tap."""
        if not isinstance(node := layer.head, Conv):
            return math.inf
        *_, inputs, outputs = node.weights.shape
        if node.groups > 1:
            inputs = max(inputs, 4 if self._config.depthwise else self._config.cols)
        return node.window.size * inputs * outputs

    def _fitting(self, layers: range, room: int) -> _Route | None:
        """The cascade of the fewest steps whose rings fit."""
        height = image_shape(self._layers[layers[-1]].output)[0]
        if len(layers) == 1:
            return _Route(0, (Cascade(layers, ((range(height),),)),), ())
        for tallest in reversed(list(limits(1, height))[:-1]):
            route = self._banded(layers, tallest)
            if sum(layout.nbytes for _, layout in route.layouts) <= room:
                return route
        return None

    def _in_bands(self, layers: range, tallest: int) -> _Route:
        """Each layer makes in each step just what the next one lacks."""
        config, last = self._config, self._layers[layers[-1]]
        bands = [tuple(spans(image_shape(last.output)[0], tallest))]
        layouts, cycles = [], 0.0
        for number in reversed(layers):
            conv = self._layers[number].head
            assert isinstance(conv, Conv)
            height, width, channels = image_shape(conv.output)
            # A pass of few positions waits for its weights.
            idle = max(0, config.rows - height * width / len(bands[0]))
            idle *= self._weight_bytes(self._layers[number]) / (config.rows * config.cols)
            cycles += (len(bands[0]) - 1) * (_STEP_CYCLES + 3 * channels + idle)
            if number == layers.start:
                break
            source = conv.inputs[0]
            shape, windows = image_shape(source), [b and rows_read(conv, b) for b in bands[0]]
            laps = laps_for(list(filter(None, windows)))
            layouts.append((source, LineLayout(shape, max(conv.padding[1]), conv.input_zero, laps)))
            twice = sum(max(0, one.stop - other.start) for one, other in itertools.pairwise(laps))
            cycles += self._keeping(source) + self._writing(source) * twice / shape[0]
            stops = (min(window.stop * bool(window), shape[0]) for window in windows[:-1])
            edges = [*itertools.accumulate(stops, max, initial=0), shape[0]]
            bands.insert(0, tuple(itertools.starmap(range, itertools.pairwise(edges))))
        return _Route(cycles, (Cascade(layers, tuple(bands)),), tuple(layouts))

    def _whole_layout(self, tensor: Tensor) -> LineLayout | None:
        """With the padding of all the convolutions that read it, if they agree on its value."""
        heads = (self._layers[it].head for it in self.readers[tensor].get(ACTIVATION, ()))
        convs = [head for head in heads if isinstance(head, Conv)]
        # One that only adds it to its results needs no padding.
        paddings = [conv.padding if tensor in conv.inputs else NO_PADDING for conv in convs]
        values = {
            conv.input_zero for conv, it in zip(convs, paddings, strict=True) if it != NO_PADDING
        }
        if not convs or len(values) > 1:
            return None
        top, bottom = map(max, zip(*(padding[0] for padding in paddings), strict=True))
        shape, side = image_shape(tensor), max(max(padding[1]) for padding in paddings)
        return LineLayout(shape, side, min(values, default=0), (range(-top, shape[0] + bottom),))

    def _writing(self, tensor: Tensor) -> float:
        """The vector unit's cycles for one more copy of an image."""
        rows, columns, channels = image_shape(tensor)
        maker = self._layers[self._makers[tensor]]
        terms = 1 + (len(maker.inputs) > 1 and not maker.linear)
        return terms * rows * columns * ceil_div(channels, self._config.vector_lanes)

    def _keeping(self, tensor: Tensor) -> float:
        """What it costs to keep an image for convolutions. Any other reader needs a second copy."""
        return self._writing(tensor) * (len(self.readers[tensor]) > 1)

    def _spilling(self, tensor: Tensor) -> float:
        """What it costs not to. A beat of traffic counts as two cycles, as on a slower memory."""
        if not (convs := self.readers[tensor].get(ACTIVATION)):
            return 0
        trips = len(convs) + (len(self.readers[tensor]) == 1)
        return _TRIP_CYCLES + 2 * trips * tensor.nbytes / timing.rate(self._config)

    def place(
        self, route: _Route, layouts: dict[Tensor, LineLayout], space: MemorySpace
    ) -> dict[Home, Resident]:
        """Offsets for these images. Each lives through its maker's cascade and its readers'."""
        cascade = [it.layers for it in route.cascades for _ in it.layers]
        lives = {
            it: (cascade[self._makers[it]][0], cascade[self.readers[it][space][-1]][-1])
            for it in layouts
        }
        places = first_fit({it: layout.nbytes for it, layout in layouts.items()}, lives)
        return {
            (it, space): Resident(layouts[it], range(first, last + 1), places[it].start)
            for it, (first, last) in lives.items()
        }

    def choose_operands(self, route: _Route, kept: Collection[Home]) -> dict[Home, Resident]:
        """The images for the vector unit: each that fits, and that would then need no store."""
        residents: dict[Home, Resident] = {}
        for tensor in self._makers:
            if self.readers[tensor].keys() - _spaces(tensor, kept) == {PARAMETER}:
                shape = image_shape(tensor)
                layouts = {it: resident.layout for (it, _), resident in residents.items()}
                layouts[tensor] = LineLayout(shape, 0, 0, (range(shape[0]),))
                more = self.place(route, layouts, PARAMETER)
                residents = more if _top(more) <= _room(PARAMETER, self._config) else residents
        return residents
