"""LSTM and ConvTranspose of floats, spelled out around MatMul, so that the device multiplies."""

import math

import numpy as np

from .draft import Draft
from .fusions import Expansion, Input
from .geometry import transposed_padding
from .ops import Op
from .quantised import Unsupported, require

#: Each time step is some twenty nodes.
_MOST_STEPS = 512
_ACTIVATIONS = "Sigmoid", "Tanh", "Tanh"


def unrolled(draft: Draft, op: Op) -> list[Op]:
    """The nodes that stand for such an operator, if its shapes and weights are known now."""
    if op.type not in _EXPANSIONS or draft.kind(op.input(0)).dtype != np.float32:
        return []
    made = Expansion(draft, op)
    try:
        require(math.prod(made.shape(0)))
        _EXPANSIONS[op.type](made)
    except Unsupported:
        return []
    return made.nodes


def _list(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _conv_transpose(made: Expansion) -> None:
    """One product gives each input's share of all its outputs, and Col2Im adds those up."""
    op, x, w = made.op, made.shape(0), made.constant(1)
    y, groups = made.draft.kind(op.outputs[0]).shape or (), op.get("group", 1)
    require(w.size and len(y) == len(x) == w.ndim > 2 and x[1] == len(w) and len(w) % groups == 0)
    # onnxruntime's Col2Im dilates wrongly unless there are two axes.
    require(w.ndim == 4 or set(op.get("dilations", ())) <= {1})
    before, after = zip(*transposed_padding(op, x, w.shape, y), strict=True)
    # Col2Im takes no negative padding, so a longer output is padded afterwards.
    require(min(before) >= 0)
    extra = [max(-it, 0) for it in after]
    sizes = _list(*y[2:]) - extra
    require(sizes.min() > 0)
    matrices = np.ascontiguousarray(w.reshape(groups, len(w) // groups, -1).mT)
    columns = made.add("Reshape", op.inputs[0], _list(x[0], groups, x[1] // groups, -1))
    shares = made.add("MatMul", matrices, columns)
    shares = made.add("Reshape", shares, _list(x[0], -1, math.prod(x[2:])))
    options = {name: op.get(name) for name in ("strides", "dilations") if op.get(name)}
    options["pads"] = [*before, *(max(it, 0) for it in after)]
    total = made.add("Col2Im", shares, sizes, _list(*w.shape[2:]), **options)
    if any(extra):
        total = made.add("Pad", total, _list(*[0] * (len(y) + 2), *extra))
    if op.input(2):
        total = made.add(
            "Add", total, made.add("Reshape", op.input(2), _list(-1, *[1] * len(extra)))
        )
    made.give(0, total)


def _lstm(made: Expansion) -> None:
    """All the inputs take one product for each direction, and each time step one more."""
    op, direction = made.op, made.op.get("direction", "forward")
    made.refuse("layout", "input_forget", "clip", inputs=[4])
    named = [name.decode(errors="replace") for name in op.get("activations", ())]
    count = 1 + (direction == "bidirectional")
    require(named in ([], [*_ACTIVATIONS] * count))
    w, r, shape = made.constant(1), made.constant(2), made.shape(0)
    require(len(shape) == w.ndim == r.ndim == 3 and shape[0] <= _MOST_STEPS and r.size)
    cells = r.shape[2]
    require(w.shape == (count, 4 * cells, shape[2]) and r.shape == (count, 4 * cells, cells))
    bias = made.constant(3) if op.input(3) else np.zeros((count, 8 * cells), np.float32)
    peepholes = made.constant(7) if op.input(7) else None

    results: list[list[str]] = [[], [], []]
    for side in range(count):
        sums = made.add("MatMul", op.inputs[0], np.ascontiguousarray(w[side].T))
        sums = made.add("Add", sums, bias[side].reshape(2, -1).sum(axis=0))
        recurrent = made.draft.set_constant(made.name(-1, side), np.ascontiguousarray(r[side].T))
        zeros = np.zeros((shape[1], cells), np.float32)
        hidden, cell = (
            made.add("Gather", op.input(n), np.array(side)) if op.input(n) else zeros
            for n in (5, 6)
        )
        outputs = {}
        for time in range(shape[0])[:: -1 if side or direction == "reverse" else 1]:
            gates = made.add("Gather", sums, np.array(time))
            if hidden is not zeros:
                gates = made.add("Add", gates, made.add("MatMul", hidden, recurrent))
            own = None if peepholes is None else peepholes[side].reshape(3, cells)
            hidden, cell = _cell(made, gates, cell, cells, own)
            outputs[time] = made.add("Unsqueeze", hidden, _list(0, 1))
        results[0].append(made.add("Concat", *map(outputs.__getitem__, range(shape[0])), axis=0))
        for place, last in (1, hidden), (2, cell):
            results[place].append(made.add("Unsqueeze", last, _list(0)))
    for place, parts in enumerate(results):
        made.give(place, made.add("Concat", *parts, axis=-3))


def _cell(
    made: Expansion, gates: str, cell: Input, cells: int, peepholes: np.ndarray | None
) -> tuple[str, str]:
    """The new hidden values and cell state. Gates come as input, output, forget and cell."""

    def gate(number: int, state: Input) -> str:
        total = made.add(
            "Slice", gates, _list(number * cells), _list((number + 1) * cells), _list(1)
        )
        if peepholes is not None and number < 3:
            total = made.add("Add", total, made.add("Mul", state, peepholes[number]))
        return made.add("Sigmoid" if number < 3 else "Tanh", total)

    kept, new = made.add("Mul", gate(2, cell), cell), made.add("Mul", gate(0, cell), gate(3, cell))
    state = made.add("Add", kept, new)
    return made.add("Mul", gate(1, state), made.add("Tanh", state)), state


_EXPANSIONS = {"ConvTranspose": _conv_transpose, "LSTM": _lstm}
