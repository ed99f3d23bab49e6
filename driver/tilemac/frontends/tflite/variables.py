"""Resource variables, with which a streaming model remembers its earlier inputs.

All those of one quantised type lie end to end in one of the plan's states, so that any number of
them take two of a submission's slots. Each of any other type is a state of its own, on the host.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ...compiler.graph.nodes import TYPES, Concat, Reshape, Tensor
from ..plan import DeviceStep
from .floats import host_step
from .model import QUANTISED, Model, Operator, Steps, Value, require

OPERATORS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")
#: A variable's container and name.
Key = tuple[str, str]


class Variables:
    """Converts `OPERATORS`, which it must be given in their order."""

    def __init__(self, model: Model, operators: Sequence[Operator]) -> None:
        self._model = model
        self._keys = _keys(operators)
        #: The last operator to assign each variable.
        self._last = {
            self._keys.get(it.optional(0)): it for it in operators if it.op == "ASSIGN_VARIABLE"
        }
        #: The values before the first run, and what this run has assigned so far.
        self._initial: dict[Key, np.ndarray] = {}
        self._assigned: dict[Key, Value] = {}
        self._started = False

    def steps(self, operator: Operator) -> Steps:
        """None are left of an operator that only names or initialises variables."""
        if operator.op == "CALL_ONCE":
            require(not self._started, "it comes after the first use of a variable")
            self._initialise(operator.options.get("InitSubgraphIndex", 0))
        if operator.op in ("CALL_ONCE", "VAR_HANDLE"):
            return []
        require(operator.input() in self._keys, "its first input is not a VAR_HANDLE's")
        key, self._started = self._keys[operator.input()], True
        if operator.op == "READ_VARIABLE":
            return self._read(operator, key)
        return self._assign(operator, key)

    def _initialise(self, subgraph: int) -> None:
        operators = self._model.subgraph(subgraph)
        keys = _keys(operators)
        for it in operators:
            require(it.op in ("VAR_HANDLE", "ASSIGN_VARIABLE"), f"its subgraph holds {it.op}")
            if it.op == "ASSIGN_VARIABLE":
                require(it.input() in keys, "its subgraph assigns to what is no variable")
                self._initial[keys[it.input()]] = it.input(1).known()

    def _packed(self, type: str) -> tuple[Tensor, dict[Key, slice]]:
        """The state that holds the changing variables of this type, and the place of each."""
        places, end = {}, 0
        for key, values in self._initial.items():
            if key in self._last and values.dtype == type:
                places[key] = slice(end, end := end + values.size)
        return Tensor(f"variables of {type}", (end,), TYPES[np.dtype(type)]), places

    def _read(self, operator: Operator, key: Key) -> Steps:
        output, g = operator.output, operator.builder()
        latest, initial = self._assigned.get(key), self._initial.get(key)
        if latest:
            type, shape, source = latest.type, latest.shape, latest.name
        elif initial is not None:
            type, shape, source = initial.dtype.name, initial.shape, _state_name(key)
        else:
            raise ValueError(f"nothing before it gives the variable {key[1]!r} a value")
        require(output.type == type, f"it reads {output.type} from a variable of {type}")
        if key not in self._last:
            output.constant, output.shape = initial, shape
            return []
        if type not in QUANTISED:
            return operator.on_host(shape, op="READ_VARIABLE", source=source)
        if latest:
            return operator.built(g, latest.tensor)
        whole, places = self._packed(type)
        return operator.built(g, g.reshape(g.slice(whole, [places[key]]), shape))

    def _assign(self, operator: Operator, key: Key) -> Steps:
        self._assigned[key] = value = operator.input(1)
        require(not value.is_dynamic, f"the shape of {value.name!r} depends on the inputs' values")
        if (initial := self._initial.get(key)) is None or self._last[key] is not operator:
            return []
        fits = (value.type, value.shape) == (initial.dtype.name, initial.shape)
        held = f"a variable that starts as {initial.dtype} of {initial.shape}"
        require(fits, f"it assigns {value.type} of {value.shape} to {held}")
        name = _state_name(key)
        if value.type not in QUANTISED:
            operator.constants[name], operator.states[name] = initial, f"{name} (next)"
            return [host_step(operator.op, [value.name], [f"{name} (next)"])]

        whole, places = self._packed(value.type)
        parts = {
            it: Tensor(
                f"{_state_name(it)} (next)", (math.prod(self._initial[it].shape),), whole.type
            )
            for it in places
        }
        nodes = [Reshape(name=name, inputs=(value.tensor,), output=parts[key])]
        if operator.index == max(self._last[it].index for it in places):
            after = dataclasses.replace(whole, name=f"{whole.name} (next)")
            joined = Concat(name=name, inputs=tuple(parts.values()), output=after, axis=0)
            operator.states[whole.name] = after.name
            operator.constants[whole.name] = np.concatenate(
                [self._initial[it] for it in places], None
            )
            return [DeviceStep(name=name, op=operator.op, nodes=(*nodes, joined))]
        return [DeviceStep(name=name, op=operator.op, nodes=tuple(nodes))]


def _keys(operators: Sequence[Operator]) -> dict[Value | None, Key]:
    return {
        value: (it.options.get("Container", ""), it.options.get("SharedName", ""))
        for it in operators
        if it.op == "VAR_HANDLE"
        for value in it.outputs
    }


def _state_name(key: Key) -> str:
    return f"variable {key[1]!r}" + f" of {key[0]!r}" * bool(key[0])
