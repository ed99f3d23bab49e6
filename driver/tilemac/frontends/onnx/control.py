"""If, Loop and Scan in Python, for bodies that onnxruntime cannot run whole."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from .ops import Op
from .sessions import Runner, Values

Prepare = Callable[[GraphProto], Runner]


class Body:
    """A subgraph. `run` computes its nodes."""

    def __init__(self, graph: GraphProto, run: Runner) -> None:
        self._graph, self._run = graph, run
        self._constants = {it.name: numpy_helper.to_array(it) for it in graph.initializer}

    def __call__(self, outer: Values, *inputs: Any) -> list[Any]:
        given = {port.name: x for port, x in zip(self._graph.input, inputs, strict=True)}
        values = {**outer, **self._constants, **given}
        values |= self._run(values)
        return [values[port.name] for port in self._graph.output]

    def stacked(self, rounds: Sequence[Sequence[np.ndarray]], first: int) -> list[np.ndarray]:
        """Each output from the `first` on, over all rounds. With none, its type gives its shape."""
        if rounds:
            return [np.stack(column) for column in zip(*rounds, strict=True)]
        return [
            np.empty(
                (0, *(size.dim_value for size in tensor.shape.dim)),
                helper.tensor_dtype_to_np_dtype(tensor.elem_type),
            )
            for tensor in (port.type.tensor_type for port in self._graph.output[first:])
        ]


def _if(op: Op, values: Values, then_branch: Body, else_branch: Body) -> list[Any]:
    return (then_branch if values[op.inputs[0]].item() else else_branch)(values)


def _loop(op: Op, values: Values, body: Body) -> list[Any]:
    trips = range(values[op.inputs[0]].item()) if op.input(0) else itertools.count()
    going = values[op.inputs[1]] if op.input(1) else np.array(True)
    state, rounds = [values[name] for name in op.inputs[2:]], []
    for trip in trips:
        if not going.item():
            break
        going, *results = body(values, np.array(trip, np.int64), going, *state)
        state = results[: len(state)]
        rounds.append(results[len(state) :])
    return state + body.stacked(rounds, 1 + len(state))


def _scan(op: Op, values: Values, body: Body) -> list[Any]:
    def orders(side: str, count: int) -> list[tuple[int, int]]:
        axes = op.get(f"scan_{side}_axes", [0] * count)
        backwards = op.get(f"scan_{side}_directions", [0] * count)
        return [(axis, -1 if back else 1) for axis, back in zip(axes, backwards, strict=True)]

    count = op.get("num_scan_inputs")
    state, rounds = [values[name] for name in op.inputs[:-count]], []
    scanned = [
        np.moveaxis(values[name], axis, 0)[::step]
        for name, (axis, step) in zip(op.inputs[-count:], orders("input", count), strict=True)
    ]
    for items in zip(*scanned, strict=True):
        results = body(values, *state, *map(np.asarray, items))
        state = results[: len(state)]
        rounds.append(results[len(state) :])
    stacks = body.stacked(rounds, len(state))
    return state + [
        np.moveaxis(stack[::step], 0, axis)
        for stack, (axis, step) in zip(stacks, orders("output", len(stacks)), strict=True)
    ]


#: Each takes its node, the values around it, and its subgraphs by their attributes' names.
OPERATORS: dict[str, Callable[..., list[Any]]] = {"If": _if, "Loop": _loop, "Scan": _scan}


def runner(op: Op, prepare: Prepare) -> Runner:
    """One of the OPERATORS. `prepare` gives the runner of a subgraph's nodes."""
    bodies = {it.name: Body(it.g, prepare(it.g)) for it in op.proto.attribute if it.HasField("g")}
    function = OPERATORS[op.type]
    return lambda values: dict(zip(op.outputs, function(op, values, **bodies), strict=True))
