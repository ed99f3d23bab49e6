"""A function as a custom unit of the accelerator: its description, its Python and its circuit."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from tilemac_spec.custom import LONGEST_ROW, UnitSpec, declare_equal
from tilemac_spec.mailbox import WATCHDOG_CYCLES

from . import identity
from .design import Design
from .errors import HlsError
from .ir.graph import Kind
from .language.arrays import Array
from .language.directives import MIN
from .language.scalars import Scalar
from .language.streams import Stream

if TYPE_CHECKING:
    from .emit.serial import Serial
    from .language.function import Function, Type

#: A Config only describes its units, so whatever builds one finds their circuits here.
_units: dict[UnitSpec, "Unit"] = {}


class Unit:
    """It works on raw integers: a fixed-point number is its bits."""

    def __init__(self, function: "Function") -> None:
        _check_types(function)
        self._function = function
        # The vector unit offers an element every cycle, so a unit is pipelined unless it says how.
        self.design = Design(function.with_directives(ii=function.directives.ii or MIN))
        (self._input,), (self._output,) = self.design.program.inputs, self.design.program.outputs
        for op in self.design.program.ops():
            if op.kind is Kind.STATE or (op.kind is Kind.LOAD and op.detail.initial is not None):
                reason = "a unit is given its rows in any order, so it can have no hls.static"
                raise HlsError(reason, op.place)
        if self._input.layout.in_blocks or self._output.layout.in_blocks:
            reason = (
                "a unit's rows move in order, so they can be partitioned cyclically, not in blocks"
            )
            raise HlsError(reason, function.place)
        if max(self.design.latency, self.design.ii) >= WATCHDOG_CYCLES:
            raise HlsError(
                f"a unit must take less than the watchdog's {WATCHDOG_CYCLES:,} cycles, and "
                f"{function.name} takes {max(self.design.latency, self.design.ii):,}",
                function.place,
            )
        self.spec = UnitSpec(
            name=function.name,
            inputs=getattr(self._input.type, "size", 1),
            input_bits=self._input.element.bits,
            input_signed=self._input.element.signed,
            outputs=getattr(self._output.type, "size", 1),
            output_bits=self._output.element.bits,
            output_signed=self._output.element.signed,
            hash=0,
        )
        self.spec = dataclasses.replace(self.spec, hash=identity.of_function(self.design, self.run))
        if (released := identity.of_released_circuit(self.design.function)) is not None:
            declare_equal(self.spec, dataclasses.replace(self.spec, hash=released))
        _units[self.spec] = self

    @property
    def overflow(self) -> str:
        """What its Python does with an argument that is out of range."""
        return str(self._input.element.overflow)

    def run(self, rows: np.ndarray) -> np.ndarray:
        """Its Python, on each row of `spec.inputs` integers."""
        distinct, places = np.unique(rows, axis=0, return_inverse=True)
        results = np.empty((len(distinct), self.spec.outputs), np.int64)
        (source,), sink = self._function.parameters.values(), self._function.result
        assert not isinstance(source, Stream)
        for row, result in zip(distinct.tolist(), results, strict=True):
            given = source.from_raws(row) if isinstance(source, Array) else source.from_raw(row[0])
            found = self._function.call_in_order([given])
            result[:] = found.raws() if isinstance(sink, Array) else sink.to_raw(found)
        return results[places.reshape(-1)]

    def component(self) -> "Serial":
        """A new component for the accelerator's socket."""
        from .emit.serial import Serial

        return Serial(self.spec, self.design.component(), self._input, self._output)


def find_unit(spec: UnitSpec) -> Unit:
    """The unit of that description, if this process has compiled it."""
    if spec not in _units:
        raise ValueError(
            f"the custom unit {spec.name} cannot be built, since a Config only describes it; give "
            "the same version of its function to tm.open(units=...), or to --unit"
        )
    return _units[spec]


def _check_types(function: "Function") -> None:
    def suits(type: "Type | Stream") -> bool:
        if isinstance(type, Stream):
            return False
        if isinstance(type, Array):
            return len(type.shape) == 1 and type.size <= LONGEST_ROW and suits(type.element)
        return type.bits <= 32

    types = [*function.parameters.values(), *function.results]
    if function.is_region:
        problem = "is one function, and not a dataflow region"
    elif len(function.parameters) != 1 or not isinstance(function.result, Scalar | Array):
        problem = "has one parameter and one result"
    elif unsuitable := [type for type in types if not suits(type)]:
        problem = (
            f"takes and gives numbers of up to 32 bits, or rows of up to {LONGEST_ROW:,} of them, "
            f"not {unsuitable[0]}"
        )
    else:
        return
    raise HlsError(f"{function.name} cannot be a custom unit, which {problem}", function.place)
