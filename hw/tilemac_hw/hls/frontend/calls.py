"""Calls. A function is inlined, a type converts, and some built-in functions have rules."""

import ast
import functools
import inspect
import math
import types
from typing import TYPE_CHECKING, Any

from ..errors import Refusal
from ..ir import arithmetic
from ..language import arrays as python_arrays
from ..language.arrays import Array
from ..language.scalars import Fixed, Int, Scalar, UFixed, UInt
from ..language.statics import static
from ..language.streams import Stream
from . import arrays, iteration, loops, numbers, operations, sequences, source, statics, streams
from .tracer import NO_JUMP, RESULT, RETURNED, Frame, Tracer
from .values import (
    Banked,
    Cells,
    Method,
    Number,
    Several,
    Streamed,
    Unusable,
    describe,
    is_constant_number,
    is_traced,
)

if TYPE_CHECKING:
    from ..language.function import Function, Type

_DEEPEST = 64
_TYPES = (Int, UInt, Fixed, UFixed, Array, python_arrays.table)
#: The rest of `math` takes time that grows with its argument's value.
_MATH = [
    value
    for name, value in vars(math).items()
    if isinstance(value, types.BuiltinFunctionType) and name not in ("factorial", "comb", "perm")
]
_REDUCERS = (sum, min, max, tuple, list)
_ROUNDINGS: dict[Any, str] = {int: "trn_zero", round: "rnd_conv", math.floor: "trn"}


def _among(callee: Any, known: Any) -> bool:
    return any(callee is item for item in known)


def call(t: Tracer, node: ast.Call, name: str) -> Any:
    """The value of a call. If it makes an array, that gets `name`."""
    callee = t.evaluate(node.func)
    match node.args:
        case [ast.GeneratorExp(item, clauses)] if _among(callee, _REDUCERS) and not node.keywords:
            args: list[Any] = [tuple(iteration.comprehend(t, item, clauses))]
        case _:
            args = [t.evaluate(arg) for arg in node.args]
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("** is not supported in a call; name each argument")
    keywords = {str(k.arg): t.evaluate(k.value) for k in node.keywords}

    if isinstance(callee, Method):
        if isinstance(callee.owner, Streamed):
            return streams.call(t, callee.owner.port, callee.name, [*args, *keywords.values()])
        callee, args = getattr(int, callee.name), [callee.owner, *args]
    if operations.has_rule(callee):
        return operations.call(t, callee, args, keywords)
    if callee is static:
        known = {key: _constant(value) for key, value in keywords.items()}
        return statics.call(t, node, name, list(map(_constant, args)), known)
    if callee is Stream or isinstance(callee, Stream) or getattr(callee, "is_region", False):
        raise Refusal("FIFOs and dataflow regions belong in a function marked with @hls.dataflow")
    if _among(callee, _TYPES):
        known = {key: _constant(value) for key, value in keywords.items()}
        return numbers.in_python(callee, *map(_constant, args), **known)
    if callee is python_arrays.zeros and not keywords:
        return arrays.zeros(t, numbers.in_python(Array, *map(_constant, args)), name)
    if isinstance(callee, Scalar) and len(args) <= 1 and not keywords:
        return numbers.convert(t, callee, args[0] if args else 0)
    if _is_from_raw(callee) and len(args) == 1 and not keywords:
        return numbers.typed(callee.__self__, numbers.integer(t, args[0], "a number's bits"))
    if isinstance(callee, Array) and len(args) == 1 and not keywords:
        return arrays.copy(t, callee, args[0], name, arrays.layout_of(t, callee, name))
    if type(callee) in (types.FunctionType, type(t.function)):
        # A recursion shows by itself whether it branches. A chain of helpers is seen only once.
        again = callee is not t.frame.python and source.is_repeated(t.frame.python.__code__, node)
        with t.budget.scope(node, branches=again):
            if type(callee) is types.FunctionType:
                return inline(t, Frame(callee, _bind(callee, args, keywords), caller=t.frame))
            return _call_function(t, callee, args, keywords, name)
    if not keywords and (found := _built_in(t, callee, args)) is not None:
        return found
    raise Refusal(
        f"{ast.unparse(node.func)} cannot be called like this in hardware. What can: functions "
        "written with def, hls's types and functions, abs, min, max, sum, len, int, bool, round, "
        "divmod and math.isqrt, and math's other functions on constants (see hls.sqrt and hls.exp)"
    )


def _is_from_raw(callee: Any) -> bool:
    return _among(getattr(callee, "__func__", None), (Scalar.from_raw, Fixed.from_raw))


def inline(t: Tracer, frame: Frame) -> Any:
    """Run a function's body in `frame`, and return its result."""
    code = frame.python.__code__
    if sum(1 for _ in frame.chain()) > _DEEPEST:
        raise Refusal(
            f"calls are inlined, and these go more than {_DEEPEST} deep; a recursion must end "
            "by what is known at compile time"
        )
    definition = source.definition(code, code.co_filename)
    outer, t.frame = t.frame, frame
    frame.variables |= NO_JUMP
    for loop in source.nodes(definition, ast.For):  # One that never runs may have a directive too.
        loops.directives_of(t, loop)
    t.run(definition.body)
    t.frame = outer
    result = frame.variables.get(RESULT)
    if result is not None and not numbers.truth(t, frame.variables[RETURNED]).equals(1):
        raise Refusal(f"{code.co_name} can reach its end without a `return`, and give None")
    if isinstance(result, Several):
        result = tuple(frame.variables[f"{RESULT}{n}"] for n in range(result.count))
    for item in result if type(result) is tuple else [result]:
        if isinstance(item, Unusable):
            raise Refusal(f"the result of {code.co_name} {item.reason}")
    return result


def results_of(function: "Function", value: Any) -> list[Any]:
    """What a function's body returned, as one item for each of its result's types."""
    if function.result is None:
        if value is not None:
            raise Refusal(f"{function.name} returns a value, so its result needs a type")
        return []
    if not isinstance(function.result, tuple):
        return [value]
    if type(value) is not tuple or len(value) != len(function.results):
        raise Refusal(f"{function.name} must return a tuple of {len(function.results)} values")
    return list(value)


def _bind(python: types.FunctionType, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    if python.__code__.co_flags & inspect.CO_VARKEYWORDS or hasattr(python, "__signature__"):
        raise Refusal(f"{python.__code__.co_name} takes **keywords or wraps another function")
    signature = inspect.signature(python, follow_wrapped=False)
    bound = numbers.in_python(signature.bind, *args, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)


def _call_function(
    t: Tracer, function: "Function", args: list[Any], keywords: dict[str, Any], name: str
) -> Any:
    """Python copies arrays into an hls.function and out of it. Hardware, only if it could show."""
    frame = Frame(function.python, {}, function.directives, t.frame)
    for parameter, value in _bind(function.python, args, keywords).items():
        type = function.parameters[parameter]
        if isinstance(type, Stream):
            if not isinstance(value, Streamed) or value.port.element != type.element:
                found = value.port.type if isinstance(value, Streamed) else describe(value)
                raise Refusal(f"{parameter!r} of {function.name} takes a {type}, not {found}")
        elif isinstance(value, Cells | Banked) and value.type == type:
            frame.borrowed += sequences.storage(value)
        else:
            value = _convert(t, type, value, f"{function.name}.{parameter}")
        frame.variables[parameter] = value
    returned = results_of(function, inline(t, frame))
    taken, results = [*frame.borrowed, *statics.storage(t)], []
    for type, value in zip(function.results, returned, strict=True):
        parts = sequences.storage(value)
        if parts and value.type == type and not any(_among(part, taken) for part in parts):
            taken += parts
            results.append(value)
        else:
            results.append(_convert(t, type, value, name))
    return tuple(results) if isinstance(function.result, tuple) else next(iter(results), None)


def _convert(t: Tracer, type: "Type", value: Any, name: str) -> Any:
    if isinstance(type, Scalar):
        return numbers.convert(t, type, value)
    if isinstance(value, Banked) and value.layout.shape == type.shape:
        return arrays.copy(t, type, value, name, value.layout)
    if isinstance(value, Cells):
        return arrays.in_registers(t, type, iter(list(arrays.elements(t, type, value))))
    return arrays.copy(t, type, value, name, arrays.layout_of(t, type, name))


def _constant(value: Any) -> Any:
    value = numbers.constant(value)
    if isinstance(value, Cells) or type(value) is tuple:
        return [_constant(item) for item in (value.items if isinstance(value, Cells) else value)]
    if is_traced(value):
        raise Refusal(f"this argument must be known at compile time, and is {describe(value)}")
    if hasattr(value, "__next__"):
        raise Refusal("an iterator can be used only once, so it is no constant")
    return value


def _built_in(t: Tracer, callee: Any, args: list[Any]) -> Any:
    """The value of a call that has a rule, or else None."""
    pure = (abs, min, max, int, float, bool, round, divmod, range, *_MATH)
    known = [numbers.constant(arg) for arg in args]
    if _among(callee, pure) and args and all(map(is_constant_number, known)):
        return numbers.in_python(callee, *known)
    if _among(callee, (min, max)) and args:
        items = args if len(args) > 1 else sequences.unpack(t, args[0])
        return _extreme(t, items, ast.Lt() if callee is min else ast.Gt()) if items else None
    if callee is sum and 1 <= len(args) <= 2:
        add = functools.partial(numbers.binary, t, ast.Add())
        total = functools.reduce(add, sequences.unpack(t, args[0]), args[1] if args[1:] else 0)
        return None if type(total) is float else total  # Python 3.12 adds floats in its own way.
    if callee is divmod and len(args) == 2:
        return tuple(numbers.binary(t, op, *args) for op in (ast.FloorDiv(), ast.Mod()))
    return _of_one(t, callee, args[0]) if len(args) == 1 else None


def _of_one(t: Tracer, callee: Any, value: Any) -> Any:
    if callee is len:
        return sequences.length(value)
    if _among(callee, (tuple, list)):
        items = sequences.unpack(t, value)
        return tuple(items) if callee is tuple else t.new_cells(items)
    if callee is bool:
        return Number(numbers.truth(t, value))
    if not _among(callee, (abs, math.ceil, *_ROUNDINGS)):
        return None
    if callee is int and hasattr(value, "dtype"):
        return numbers.in_python(int, value)
    n = numbers.number(t, value)
    if callee is abs:
        return Number(arithmetic.magnitude(t.b, n.op), n.fraction, n.sort)
    if callee is math.ceil:
        return Number(t.b.negate(arithmetic.drop_bits(t.b, t.b.negate(n.op), n.fraction, "trn")))
    return Number(arithmetic.drop_bits(t.b, n.op, n.fraction, _ROUNDINGS[callee]))


def _extreme(t: Tracer, items: list[Any], beats: ast.cmpop) -> Any:
    """A tree of comparisons. Of equal items the first wins, as in Python."""
    if len(items) == 1:
        return items[0]
    middle = len(items) // 2
    a, b = _extreme(t, items[:middle], beats), _extreme(t, items[middle:], beats)
    return numbers.merge(t, numbers.truth(t, numbers.compare(t, beats, b, a)), b, a)
