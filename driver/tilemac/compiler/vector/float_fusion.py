"""The fuser's rules for the float lanes, for graphs and kernels alike.

A `Formula` is a float map that is not yet written, and `with_step` folds one more step into it.
The lanes' stages come in a fixed order:

    a, operation b, * c, function, * d, + e, and then a result's type and a row's reduction

Each stage rounds to float32, so a formula gives the bits of its steps taken one by one.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilemac_spec.floats import SAME, Function, Operation, Reduction

from ..tile.ir import Type

_FUNCTIONS = {function.name.lower(): function for function in Function if function}
_OPERATIONS = {operation.name.lower(): operation for operation in Operation}
#: The step that gives the same with its operands exchanged, where that is another.
_MIRRORED = {"less": "greater", "less_equal": "greater_equal"}
_MIRRORED |= {after: before for before, after in _MIRRORED.items()}
_STAGES = ("a", "b", "c", "function", "d", "e")


class Formula(NamedTuple):
    """Its operands are floats, which are constants, the spec's SAME or COLUMN, or any values."""

    a: Any
    operation: Operation = Operation.ADD
    b: Any = None
    c: Any = None
    function: Function = Function.NONE
    d: Any = None
    e: Any = None

    @property
    def last_stage(self) -> str:
        """The name of the last one in use."""
        idle = None, Function.NONE
        return next(s for s in reversed(_STAGES) if all(getattr(self, s) is not x for x in idle))

    def has_free(self, stage: str) -> bool:
        """Whether neither this stage nor any after it is in use."""
        return _STAGES.index(self.last_stage) < _STAGES.index(stage)


@dataclass(eq=False)
class FloatChain:
    """A formula on tiles, with its rows and columns. Once written, it is the tile that holds it."""

    formula: Formula
    size: tuple[int, int]
    #: Whether more than one operation reads it.
    shared: bool = False
    #: Where in the user's source its last step is, for errors.
    origin: object = None

    @property
    def has_steps(self) -> bool:
        """Whether it is more than a first operand."""
        return self.formula.last_stage != "a"


def formula_of(step: str, operands: Sequence[Any]) -> Formula:
    """One step as a new formula. Its names are those of the spec's operations and functions, in
    lower case, and "multiply". "select" takes the condition first."""
    place = int(step == "select")
    formula = with_step(Formula(operands[place]), step, operands, place)
    assert formula is not None
    return formula


def with_step(x: Formula, step: str, operands: Sequence[Any], place: int) -> Formula | None:
    """The step with `x` for its operand at `place`, or None if no free stage gives the same bits.

    Another operand that is `x` too is given as SAME.
    """
    others = [operand for at, operand in enumerate(operands) if at != place]
    if step in _FUNCTIONS:
        return x._replace(function=_FUNCTIONS[step]) if x.has_free("function") else None
    if step == "select":
        fits = place == 1 and x.has_free("b")
        return x._replace(operation=Operation.SELECT, b=others[0], c=others[1]) if fits else None
    (y,) = others
    if step == "multiply":
        return _times(x, y)
    if step == "subtract" and place == 1:
        negated = None if y is SAME else _times(x, -1.0)
        return negated and with_step(negated, "add", (None, y), 0)
    if x.has_free("b"):
        return x._replace(operation=_OPERATIONS[_MIRRORED.get(step, step) if place else step], b=y)
    if step == "subtract" and isinstance(y, float):
        step, y = "add", -y
    return x._replace(e=y) if step == "add" and x.has_free("e") else None


def _times(x: Formula, y: Any) -> Formula | None:
    last = x.last_stage
    is_product = last == "d" or (last == "c" and x.operation is not Operation.SELECT)
    if isinstance(y, float) and y == -1 and is_product and isinstance(getattr(x, last), float):
        # Rounding is symmetric, so a sign can go into the factor before it.
        return x._replace(d=-x.d) if last == "d" else x._replace(c=-x.c)
    return x._replace(c=y) if x.has_free("c") else x._replace(d=y) if x.has_free("d") else None


class Instruction(NamedTuple):
    """One step on named values and floats: a name that `formula_of` takes, a reduction of each row,
    or the type to convert to."""

    output: Hashable
    step: str | Reduction | Type
    inputs: tuple[Any, ...]


class Packed(NamedTuple):
    """One float map. `result` and `reduced` are the values that it gives, or None."""

    formula: Formula
    result: Hashable | None
    type: Type = Type.FLOAT32
    reduction: Reduction = Reduction.NONE
    reduced: Hashable | None = None


def pack(
    instructions: Sequence[Instruction],
    kept: Collection[Hashable],
    may_merge: Callable[[Any, Any], bool] = lambda value, output: True,
    weight: Callable[[Any], float] = lambda value: 0,
) -> list[Packed]:
    """Instructions as few float maps, in an order in which they can run.

    The `kept` values are all results. `may_merge(value, output)` can forbid that `output` be made
    in the map of its input `value`. Of two inputs whose maps could take a step, that of the greater
    `weight` does, so make that their size.
    """
    readers = Counter(x for _, _, inputs in instructions for x in set(inputs))
    maps: dict[Hashable, Packed] = {}
    for output, step, inputs in instructions:
        unfinished = [
            x
            for x in inputs
            if x in maps
            and maps[x].type is Type.FLOAT32
            and not maps[x].reduction
            and may_merge(x, output)
        ]
        alone = [x for x in unfinished if readers[x] == 1 and x not in kept]
        if isinstance(step, Reduction):
            (x,) = inputs
            if unfinished:
                maps[x] = maps[x]._replace(result=None if alone else x, reduction=step)
                maps[x] = maps[x]._replace(reduced=output)
            else:
                maps[output] = Packed(Formula(x), None, reduction=step, reduced=output)
        elif isinstance(step, Type):
            formula = maps.pop(alone[0]).formula if alone else Formula(inputs[0])
            maps[output] = Packed(formula, output, step)
        else:
            for x in sorted(alone, key=weight, reverse=True):
                operands = [SAME if y == x else y for y in inputs]
                if longer := with_step(maps[x].formula, step, operands, inputs.index(x)):
                    del maps[x]
                    break
            else:
                longer = formula_of(step, inputs)
            maps[output] = Packed(longer, output)
    return list(maps.values())
