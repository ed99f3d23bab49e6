"""The Python's side of co-simulation: its calls, and the beats that cross each port in them."""

import copy
import functools
import random
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tilemac_hw.hls import Stream
from tilemac_hw.hls.design import Compiled
from tilemac_hw.hls.ir.graph import Port

from .vectors import MOST_NUMBERS, Vectors, random_value


class Call(NamedTuple):
    """By port: its value, or the items that this call took from a stream or gave to it."""

    values: dict[str, Any]
    beats: dict[str, list[int]]


class _Tap(Stream):
    """An input that asks `supply` for each item, and notes it."""

    def __init__(self, port: Port, supply: Callable[[], Any]) -> None:
        super().__init__(port.element)
        self._supply, self.taken = supply, list[Any]()

    def read(self) -> Any:
        self.taken.append(self._supply())
        return self.taken[-1]


class Reference:
    """A design's function, with statics of its own that start as the hardware's do."""

    def __init__(self, design: Compiled) -> None:
        self._design, self._function = design, copy.copy(design.function)
        self._function.reset()

    def on_random(self, count: int, rng: random.Random) -> list[Call]:
        """So many calls on random values."""
        supplies = {
            port: functools.partial(
                random_value, port.element if port.is_stream else port.type, rng
            )
            for port in self._design.inputs
        }
        return [self._call(supplies) for _ in range(count)]

    def on_vectors(self, vectors: Vectors, *, expecting: bool) -> list[Call]:
        """The calls that use up the vectors.

        Calls that start unasked go on after the last read, as a decoder's do. With `expecting`,
        they go on until they have written as many items as the vectors have.
        """
        left = {port: vectors.values[port.name][::-1] for port in self._design.inputs}

        def supply(port: Port) -> Any:
            if not left[port]:
                raise EOFError(f"{port.name!r} of {vectors.source} ends in call {len(calls) + 1:,}")
            return left[port].pop()

        calls: list[Call] = []
        supplies = {port: functools.partial(supply, port) for port in left}
        unasked = self._design.outputs if expecting and self._design.runs_free else []
        due = {port.name: len(vectors.values.get(port.name, ())) for port in unasked}
        while (
            any(left.values()) or any(count > 0 for count in due.values())
            if vectors.calls is None
            else len(calls) < vectors.calls
        ):
            if len(calls) > MOST_NUMBERS:
                raise ValueError(f"{MOST_NUMBERS:,} calls do not use up {vectors.source}")
            calls.append(self._call(supplies))
            due = {name: count - len(calls[-1].beats[name]) for name, count in due.items()}
        for port in (port for port in left if left[port]):
            raise ValueError(
                f"{port.name!r} of {vectors.source} has {len(left[port]):,} items too many"
            )
        return calls

    def _call(self, supplies: Mapping[Port, Callable[[], Any]]) -> Call:
        design, function = self._design, self._function
        values = {
            port.name: _Tap(port, it) if port.is_stream else it() for port, it in supplies.items()
        }
        values |= {port.name: Stream(port.element) for port in design.outputs if port.is_stream}
        try:
            result = function.call_in_order([values[name] for name in function.parameters])
        except EOFError as error:
            raise ValueError(f"{function.name} cannot be run as Python: {error}") from None
        results = iter(result if isinstance(function.result, tuple) else [result])
        for port in design.inputs:
            values[port.name] = values[port.name].taken if port.is_stream else values[port.name]
        for port in design.outputs:
            values[port.name] = list(values[port.name]) if port.is_stream else next(results)
        ports = *design.inputs, *design.outputs
        return Call(values, {port.name: port.beats(values[port.name]) for port in ports})
