"""The parameters of one accelerator, and the named presets."""

import operator
from dataclasses import dataclass, field, fields
from typing import Any


def _parameter(default: int, low: int, high: int, doc: str, *, power_of_two: bool = False) -> Any:
    limits = {"low": low, "high": high, "power_of_two": power_of_two, "doc": doc}
    return field(default=default, metadata=limits)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The size of an accelerator. The defaults are the `default` preset."""

    rows: int = _parameter(16, 2, 64, "Rows of the MAC array: the depth (K) of one weight tile.")
    cols: int = _parameter(16, 2, 64, "Columns of the MAC array: the width (N) of one weight tile.")
    bus_bits: int = _parameter(128, 32, 512, "Width of the AXI4 memory port.", power_of_two=True)
    activation_kib: int = _parameter(128, 1, 4096, "Scratchpad for the left operand.")
    weight_kib: int = _parameter(120, 1, 4096, "Scratchpad for the right operand.")
    parameter_kib: int = _parameter(8, 1, 256, "Scratchpad for per-column values, such as bias.")
    accumulator_rows: int = _parameter(1024, 8, 32768, "Accumulator rows, of `cols` int32 each.")
    contexts: int = _parameter(4, 1, 8, "Contexts that can share the device.")

    def __post_init__(self) -> None:
        for parameter in fields(self):
            name, value, limits = parameter.name, getattr(self, parameter.name), parameter.metadata
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise TypeError(f"Config.{name} must be an integer, not {value!r}")
            value = operator.index(value)
            object.__setattr__(self, name, value)
            if not limits["low"] <= value <= limits["high"]:
                raise ValueError(
                    f"Config.{name} must be from {limits['low']} to {limits['high']}, not {value}"
                )
            if limits["power_of_two"] and value & (value - 1):
                raise ValueError(f"Config.{name} must be a power of two, not {value}")
        if self.accumulator_rows % 2:
            raise ValueError(
                "Config.accumulator_rows must be even, since rows alternate between two banks, "
                f"not {self.accumulator_rows}"
            )
        if self.weight_kib * 1024 < 2 * self.rows * self.cols:
            raise ValueError(
                f"Config.weight_kib={self.weight_kib} cannot hold two tiles of "
                f"{self.rows} x {self.cols} weights"
            )

    @property
    def bus_bytes(self) -> int:
        """Bytes in one beat of the memory port."""
        return self.bus_bits // 8


PRESETS = {
    "tiny": Config(
        rows=4,
        cols=4,
        bus_bits=32,
        activation_kib=4,
        weight_kib=4,
        parameter_kib=1,
        accumulator_rows=128,
    ),
    "default": Config(),
    "large": Config(
        rows=32,
        cols=32,
        bus_bits=256,
        activation_kib=512,
        weight_kib=480,
        parameter_kib=32,
        accumulator_rows=2048,
    ),
    "ulx3s-85f": Config(bus_bits=64, activation_kib=32, weight_kib=32, parameter_kib=1, contexts=2),
    "tang-primer-20k": Config(
        rows=4,
        cols=4,
        bus_bits=32,
        activation_kib=8,
        weight_kib=8,
        parameter_kib=1,
        accumulator_rows=1024,
        contexts=1,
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
