"""The parameters of one accelerator, and the named presets."""

import math
import operator
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from .custom import MAX_UNITS, UnitSpec
from .formats import Format

#: These describe the memory behind the port. They change no logic and no command's result.
MEMORY_PARAMETERS = ("memory_bits", "memory_latency")


def _parameter(default: Any, low: int, high: int, doc: str, *, power_of_two: bool = False) -> Any:
    limits = {"low": low, "high": high, "power_of_two": power_of_two, "doc": doc}
    return field(default=default, metadata=limits)


def _option(doc: str) -> Any:
    return _parameter(False, 0, 1, doc)


def _checked(parameter: Field[Any], value: Any) -> Any:
    name, limits = parameter.name, parameter.metadata
    if parameter.type is bool:
        if value not in (False, True) or isinstance(value, float):
            raise TypeError(f"Config.{name} must be True or False, not {value!r}")
        return bool(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"Config.{name} must be an integer, not {value!r}")
    value = operator.index(value)
    if not limits["low"] <= value <= limits["high"]:
        raise ValueError(
            f"Config.{name} must be from {limits['low']} to {limits['high']}, not {value}"
        )
    if limits["power_of_two"] and value & (value - 1):
        raise ValueError(f"Config.{name} must be a power of two, not {value}")
    return value


def _checked_units(given: Any) -> tuple[UnitSpec, ...]:
    """A unit may come as the dict that `dataclasses.asdict` makes of it."""
    if not isinstance(given, tuple | list):
        raise TypeError(f"Config.units must be a tuple, not {given!r}")
    units = tuple(UnitSpec(**unit) if isinstance(unit, dict) else unit for unit in given)
    if strangers := [unit for unit in units if not isinstance(unit, UnitSpec)]:
        raise TypeError(
            f"Config.units only describes units, and cannot hold {strangers[0]!r}; "
            "give functions to tm.open(units=...)"
        )
    names = [unit.name for unit in units]
    if len(set(names)) < len(names) or len(names) > MAX_UNITS:
        raise ValueError(f"Config.units takes up to {MAX_UNITS} units named apart, not {names}")
    return units


@dataclass(frozen=True, kw_only=True)
class Config:
    """The size of an accelerator. The defaults are the `default` preset."""

    rows: int = _parameter(16, 2, 64, "Rows of the MAC array: the depth (K) of one weight tile.")
    cols: int = _parameter(16, 2, 64, "Columns of the MAC array: the width (N) of one weight tile.")
    bus_bits: int = _parameter(128, 32, 512, "Width of the AXI4 memory port.", power_of_two=True)
    activation_kib: int = _parameter(128, 1, 4096, "Scratchpad for the left operand.")
    weight_kib: int = _parameter(96, 1, 4096, "Scratchpad for the right operand.")
    parameter_kib: int = _parameter(32, 1, 256, "Scratchpad for bias, and the vector unit's input.")
    accumulator_rows: int = _parameter(1024, 8, 32768, "Accumulator rows, of `cols` int32 each.")
    contexts: int = _parameter(4, 1, 8, "Contexts that can share the device.")
    lanes: int = _parameter(
        16, 0, 64, "The most lanes of the vector unit. With 0 there is none.", power_of_two=True
    )
    bf16: bool = _option("Whether the array multiplies bfloat16.")
    int4: bool = _option("Whether the array takes 4-bit weights.")
    sparse: bool = _option("Whether the array takes 2:4 sparse weights.")
    units: tuple[UnitSpec, ...] = _parameter(
        (), 0, MAX_UNITS, "The custom units. The register counts them."
    )
    float_lanes: bool = _option("Whether the vector unit's lanes also compute in float32.")
    transpose: bool = _parameter(True, 0, 1, "Whether a load can transpose.")
    depthwise: bool = _parameter(True, 0, 1, "Whether the array has the depthwise mode.")
    memory_bits: int = _parameter(
        0, 0, 255, "For the compiler: the width of a DRAM that reads and writes share, if any."
    )
    memory_latency: int = _parameter(
        0, 0, 255, "For the compiler: cycles to a read's first beat, if not the reference memory's."
    )

    def __post_init__(self) -> None:
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            value = (
                _checked_units(value) if parameter.name == "units" else _checked(parameter, value)
            )
            object.__setattr__(self, parameter.name, value)
        if self.units and not self.lanes:
            raise ValueError("Config.units need the vector unit, which lanes=0 leaves out")
        if self.float_lanes and not self.lanes:
            raise ValueError("Config.float_lanes needs the vector unit, which lanes=0 leaves out")
        if self.accumulator_rows % 2:
            raise ValueError(
                "Config.accumulator_rows must be even, since rows alternate between two banks, "
                f"not {self.accumulator_rows}"
            )
        for format in self.formats:
            self._check_format(format)

    def _check_format(self, format: Format) -> None:
        multiple = {Format.INT8: 1, Format.SPARSE: 4}.get(format, 2)
        if self.rows % multiple:
            raise ValueError(
                f"Config.{format.name.lower()} needs rows to be a multiple of {multiple}, "
                f"not {self.rows}"
            )
        if self.weight_kib * 1024 < 2 * format.load_cycles(self.rows) * self.cols:
            raise ValueError(
                f"Config.weight_kib={self.weight_kib} cannot hold two tiles of "
                f"{format.step(self.rows)} x {self.cols} weights"
            )

    @property
    def formats(self) -> tuple[Format, ...]:
        """The formats that the array takes."""
        present = (True, self.bf16, self.int4, self.sparse)
        return tuple(format for format in Format if present[format])

    @property
    def activation_bytes(self) -> int:
        """The most bytes of activations that the array takes in a cycle."""
        return max(format.vector_bytes(self.rows) for format in self.formats)

    @property
    def bus_bytes(self) -> int:
        """Bytes in one beat of the memory port."""
        return self.bus_bits // 8

    @property
    def vector_lanes(self) -> int:
        """Lanes that the vector unit has. They divide an accumulator row, and fit one beat."""
        return math.gcd(self.lanes, self.cols, self.bus_bytes) if self.lanes else 0

    def matches(self, other: "Config") -> bool:
        """Whether the two are equal but for what older files and boards lack."""
        later = ("transpose", "depthwise", *MEMORY_PARAMETERS)
        return self == replace(other, **{name: getattr(self, name) for name in later})

    def transposed_stride(self, count: int, nbytes: int = 1) -> int:
        """The least `local_element_stride` with room for `count` elements of `nbytes` each."""
        return -(-(count - 1) * nbytes // self.bus_bytes) * self.bus_bytes + nbytes

    @property
    def vector_columns(self) -> int:
        """Columns whose bias and scale the vector unit holds at once."""
        return 4 << (self.cols - 1).bit_length()


PRESETS = {
    "tiny": Config(
        rows=4,
        cols=4,
        bus_bits=32,
        activation_kib=4,
        weight_kib=4,
        parameter_kib=4,
        accumulator_rows=128,
        lanes=2,
    ),
    "default": Config(),
    "transformer": Config(float_lanes=True),
    "large": Config(
        rows=32,
        cols=32,
        bus_bits=256,
        activation_kib=512,
        weight_kib=384,
        parameter_kib=128,
        accumulator_rows=2048,
        lanes=32,
    ),
    # For a ULX3S whose device memory is block RAM. The built-in board has the next.
    "ulx3s-85f": Config(
        bus_bits=64,
        activation_kib=32,
        weight_kib=32,
        parameter_kib=16,
        contexts=2,
        lanes=1,
        depthwise=False,
    ),
    "ulx3s-sdram": Config(
        bus_bits=32,
        activation_kib=64,
        weight_kib=64,
        parameter_kib=32,
        contexts=2,
        lanes=1,
        float_lanes=True,
        depthwise=False,
        memory_bits=16,
        memory_latency=17,
    ),
    "tang-primer-20k": Config(
        rows=4,
        cols=4,
        bus_bits=32,
        activation_kib=8,
        weight_kib=8,
        parameter_kib=4,
        accumulator_rows=1024,
        contexts=1,
        lanes=1,
        transpose=False,
        depthwise=False,
    ),
}


def resolve_config(config: Config | str) -> Config:
    """Return `config` itself, or the preset of that name."""
    if isinstance(config, Config):
        return config
    if not isinstance(config, str):
        raise TypeError(f"config must be a Config or a preset's name, not {config!r}")
    if config not in PRESETS:
        raise ValueError(f"unknown preset {config!r}; the presets are {', '.join(PRESETS)}")
    return PRESETS[config]
