"""Checks of the numbers that an operation carries: zero points, and the values of fills."""

from ...errors import CompileError
from .types import Tile, Type


def expect_byte(value: int, type: Type, what: str) -> None:
    """Refuse a zero point or a fill's value that the type cannot take. Any type can take 0."""
    low, high = type.limits if type in (Type.INT8, Type.UINT8) else (0, 0)
    if not low <= value <= high:
        raise CompileError(f"{what} for a tile of {type} must be from {low} to {high}, not {value}")


def expect_zero_points(a: Tile, a_zero: int, b: Tile, b_zero: int) -> None:
    """Refuse zero points that a dot's operands cannot take."""
    expect_byte(a_zero, a.type, "a zero point")
    expect_byte(b_zero, b.type, "a zero point")
