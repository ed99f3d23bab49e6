"""Images: the window that slides over one, and its padding. Each pair is (height, width)."""

from typing import NamedTuple

from ...errors import CompileError
from .immediates import expect_byte
from .types import Tile, Type, View, expect_plain, shape_text

Pair = tuple[int, int]
#: The elements added (before, after), in height and then in width.
Padding = tuple[Pair, Pair]

NO_PADDING: Padding = ((0, 0), (0, 0))


class Window(NamedTuple):
    """The kernel of a convolution or a pool. `taps` is its height and width."""

    taps: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)

    @property
    def size(self) -> int:
        """The kernel's elements."""
        return self.taps[0] * self.taps[1]

    def span(self, axis: int, outputs: int = 1) -> int:
        """The input that so many neighbouring output positions cover."""
        return (outputs - 1) * self.stride[axis] + (self.taps[axis] - 1) * self.dilation[axis] + 1

    def same_padding(self, axis: int, size: int) -> Pair:
        """The padding that gives ceil(size / stride) outputs, with any odd one at the end."""
        total = max(0, self.span(axis, -(-size // self.stride[axis])) - size)
        return total // 2, total - total // 2

    def output_size(self, size: Pair, padding: Padding = NO_PADDING) -> Pair:
        """The output's height and width, for an image of this size."""
        height, width = (
            max(0, (size[axis] + sum(padding[axis]) - self.span(axis)) // self.stride[axis] + 1)
            for axis in (0, 1)
        )
        return height, width


POINT = Window()


def positions(tile: Tile, window: Window = POINT) -> Pair:
    """The planes and rows of what a window makes of a tile, which it must fit."""
    if window == POINT:
        return tile.planes, tile.rows
    size = min(*window.taps, *window.stride) > 0 and window.output_size((tile.planes, tile.rows))
    if not size or 0 in size or min(window.dilation) < 0:
        raise CompileError(f"{window} does not fit a {shape_text(tile)} tile")
    return size


def expect_padding(source: View, padding: Padding, value: int) -> None:
    """Refuse an image that a load cannot pad in this way."""
    expect_byte(value, source.type, "padding")
    if source.type is not Type.FLOAT32:
        expect_plain("a load with padding", source.type)
    if min(map(min, padding)) < 0:
        raise CompileError(f"padding cannot be negative, as {padding} is")
