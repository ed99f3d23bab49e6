"""Custom units in a graph: in place of a model's operators, or called by a traced function."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilemac_spec.custom import UnitSpec

from ..compiler.compose import GraphBuilder
from ..compiler.graph.nodes import DTYPES, TYPES, Elementwise, Tensor, UnitCall
from ..compiler.ops.custom import result_shape
from ..compiler.tile.ir import Type
from ..compiler.vector.arithmetic import Arithmetic
from ..compiler.vector.bounds import WORD, Bounds, unit_bounds
from ..transport.units import describe

_LISTED_OPERATORS = 20


class GraphUnit(NamedTuple):
    """A unit, and what its parameter's type does with a value that it cannot hold."""

    spec: UnitSpec
    overflow: str

    @classmethod
    def of(cls, function: Any) -> "GraphUnit":
        """That of an `hls.function`."""
        spec = describe(function)
        return cls(spec, "wrap" if function is spec else function.as_unit().overflow)

    @property
    def result_type(self) -> Type:
        """The narrowest that holds its results. Those of uint32 wrap to int32."""
        return next(it for it in TYPES.values() if unit_bounds(self.spec)[1].within(it.limits))

    def shape(self, given: tuple[int, ...]) -> tuple[int, ...]:
        """That of its results for an input of this shape."""
        return result_shape(self.spec, given)

    def clamp(self, given: Bounds) -> Bounds | None:
        """What such values are clamped to on their way in. The socket itself only wraps."""
        takes = unit_bounds(self.spec)[0]
        if given.within(takes) or self.overflow == "wrap":
            return None
        if self.overflow not in ("sat", "sat_sym"):
            raise ValueError(
                f"values {given} can overflow the parameter of {self.spec.name}, and on the way to "
                f"a unit they can wrap or saturate, but not {self.overflow!r}"
            )
        return takes

    def apply(self, g: GraphBuilder, x: Tensor, type: Type | None = None) -> Tensor:
        """Add the nodes that put `x` through it, and give the results as `type`."""
        (takes, gives), given = unit_bounds(self.spec), Bounds(*x.type.limits)
        type = type or self.result_type
        if not gives.within(type.limits):
            raise ValueError(f"{self.spec.name} gives values {gives}, and {DTYPES[type]} is needed")
        if self.clamp(given):
            arithmetic = Arithmetic(low=max(takes[0], WORD[0]), high=min(takes[1], WORD[1]))
            x = g.add_node(Elementwise, [x], x.shape, Type.INT32, arithmetic=arithmetic)
        shape, narrows = self.shape(x.shape), not given.within(takes)
        return g.add_node(UnitCall, [x], shape, type, unit=self.spec, narrows=narrows)


class Replacements:
    """The units that take the place of a model's operators, each by its name or by its kind."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise TypeError(f"units must be a dict from operators' names to units, not {given!r}")
        self._units = {name: GraphUnit.of(function) for name, function in (given or {}).items()}

    def __bool__(self) -> bool:
        return bool(self._units)

    def of(self, name: str, op: str) -> GraphUnit | None:
        """The unit for one operator, if it has one."""
        return self._units.get(name) or self._units.get(op)

    def require_among(self, model: object, operators: Mapping[str, str]) -> None:
        """Refuse a name that is not one of these operators' names or kinds."""
        for name in self._units:
            if name not in operators and name not in operators.values():
                listed = [f"{op} {name!r}" for name, op in operators.items()]
                more = ", and more" * (len(listed) > _LISTED_OPERATORS)
                raise ValueError(
                    f"{model} has no operator {name!r} for a unit to replace; it has "
                    f"{', '.join(listed[:_LISTED_OPERATORS])}{more}"
                )
