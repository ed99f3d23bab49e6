"""The products to measure, and the fewest cycles that each could take."""

import math
import random
from collections.abc import Iterable
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ..shape_text import parse_shape


class Shape(NamedTuple):
    """An int8 product of an m x k matrix and a k x n matrix."""

    m: int
    n: int
    k: int

    @property
    def macs(self) -> int:
        """Multiply-accumulates."""
        return self.m * self.n * self.k

    @property
    def channel_bytes(self) -> int:
        """The bytes of the operands, or of the result if that is larger."""
        return max(self.m * self.k + self.k * self.n, 4 * self.m * self.n)

    def bound(self, config: Config) -> float:
        """The cycles needed by the array, the read channel or the write channel: the most."""
        return max(self.macs / (config.rows * config.cols), self.channel_bytes / config.bus_bytes)

    def padded(self, config: Config) -> "Shape":
        """The shape with n and k rounded up to whole weight tiles."""
        return Shape(self.m, round_up(self.n, config.cols), round_up(self.k, config.rows))

    def __str__(self) -> str:
        return "x".join(map(str, self))


#: The ranges of m, n and k that random shapes draw from: each kind strains another unit.
_KINDS = (
    ((1, 1000), (1, 1000), (1, 1000)),  # anything
    ((1, 48), (100, 20_000), (100, 20_000)),  # few rows
    ((100, 20_000), (1, 16), (100, 20_000)),  # few columns
    ((1, 20_000), (1, 20_000), (1, 64)),  # shallow
    ((1, 100), (1, 100), (1000, 200_000)),  # deep
)


def random_shapes(count: int, seed: int, shortest: int, longest: int) -> list[Shape]:
    """Ragged shapes whose padded bound on `default` is from `shortest` to `longest` cycles."""
    rng, config = random.Random(seed), Config()
    shapes: list[Shape] = []
    while len(shapes) < count:
        # Only `random()` gives the same numbers in every version of Python.
        ranges = _KINDS[len(shapes) % len(_KINDS)]
        shape = Shape(*(math.floor(low * (high / low) ** rng.random()) for low, high in ranges))
        if shortest <= shape.padded(config).bound(config) <= longest:
            shapes.append(shape)
    return shapes


#: The (n, k) of a GPT-2 block's linear layers: attention in and out, then the MLP up and down.
_GPT2_LAYERS = (2304, 768), (768, 768), (3072, 768), (768, 3072)

GROUPS = {
    "square": [Shape(side, side, side) for side in (64, 128, 256, 512, 1024)],
    "deepbench": [
        Shape(64, 1, 1216),
        Shape(128, 1, 1024),
        Shape(128, 1, 1408),
        Shape(3072, 1, 128),
        Shape(4224, 1, 128),
        Shape(3072, 1, 1024),
        Shape(35, 700, 2048),
        Shape(128, 1500, 1280),
        Shape(176, 1500, 1408),
    ],
    "gpt2": [Shape(tokens, n, k) for tokens in (1, 16, 128) for n, k in _GPT2_LAYERS],
    "ragged": [Shape(35, 700, 512), *random_shapes(10, 0, 50_000, 200_000)],
}


def parse_shapes(words: Iterable[str]) -> list[tuple[str, Shape]]:
    """The (group, shape) pairs that words such as `gpt2` and `35x700x512` name."""
    named = []
    for word in words:
        text = word.strip().lower()
        if text in GROUPS:
            named += [(text, shape) for shape in GROUPS[text]]
            continue
        try:
            named.append(("given", Shape(*parse_shape(text))))
        except ValueError:
            raise ValueError(
                f"{word!r} is neither a shape MxNxK of sizes above 0, such as 35x700x512, "
                f"nor one of the groups {', '.join(GROUPS)}"
            ) from None
    return named
