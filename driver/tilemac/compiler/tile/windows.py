"""The geometry of a window that slides over an image. Each pair is (down, across)."""

from typing import NamedTuple

Pair = tuple[int, int]
#: The places added (before, after), down and then across.
Padding = tuple[Pair, Pair]

NO_PADDING: Padding = ((0, 0), (0, 0))


class Window(NamedTuple):
    """The taps of a convolution or a pool. The default is one point, which visits every place."""

    taps: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)

    @property
    def size(self) -> int:
        """Taps in all."""
        return self.taps[0] * self.taps[1]

    def span(self, axis: int, places: int = 1) -> int:
        """The input that so many neighbouring places of the window cover."""
        return (places - 1) * self.stride[axis] + (self.taps[axis] - 1) * self.dilation[axis] + 1

    def same_padding(self, axis: int, size: int) -> Pair:
        """The padding that gives ceil(size / stride) places, with any odd one at the end."""
        total = max(0, self.span(axis, -(-size // self.stride[axis])) - size)
        return total // 2, total - total // 2

    def places(self, size: Pair, padding: Padding = NO_PADDING) -> Pair:
        """How often it fits into an image of this size."""
        down, across = (
            max(0, (size[axis] + sum(padding[axis]) - self.span(axis)) // self.stride[axis] + 1)
            for axis in (0, 1)
        )
        return down, across


POINT = Window()
