"""Choosing the next token by chance."""

import math
import numbers
from dataclasses import dataclass

import numpy as np


def check_count(name: str, value: object, least: int) -> None:
    """Refuse all but None and whole numbers from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral | None):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


@dataclass(frozen=True)
class Sampling:
    """With none of these given, or a temperature of 0, the likeliest token is taken."""

    temperature: float | None = None
    top_k: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, 1)
        check_count("seed", self.seed, 0)
        if not isinstance(self.temperature, numbers.Real | None):
            raise TypeError(f"temperature must be a number, not {self.temperature!r}")
        if not 0 <= (self.temperature or 0) < math.inf:
            raise ValueError(f"temperature must be finite and not negative, not {self.temperature}")

    @property
    def greedy(self) -> bool:
        """Whether chance plays no part."""
        return self == Sampling() or self.temperature == 0 or self.top_k == 1

    def draw(self, logits: np.ndarray, generator: np.random.Generator) -> int:
        """One of the `top_k` tokens, with the chances softmax(logits / temperature)."""
        best = np.argsort(-logits, kind="stable")[: self.top_k]
        with np.errstate(over="ignore"):
            chances = np.exp(
                (logits[best].astype(float) - logits[best[0]]) / (self.temperature or 1)
            )
        return int(generator.choice(best, p=chances / chances.sum()))
