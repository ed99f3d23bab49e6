"""Rotary position embeddings: each pair of a head's values turns by an angle for each position."""

import numpy as np

from .layers import Array
from .settings import Settings

#: A head's frequencies are worked out before any weight has confirmed its size.
_LARGEST_HEAD = 1 << 16


class Rotary:
    """Value i pairs with value i + `half`. Any after the first 2 x `half` do not turn."""

    def __init__(
        self, config: Settings, head_size: int, base: float, share: float | None = None
    ) -> None:
        """`base` and `share` are a family's older options, which transformers 5 has renamed.

        A family with no `share` turns all of a head.
        """
        config.forbid("rope_interleaved")
        rope = config.section("rope_scaling" if "rope_scaling" in config else "rope_parameters")
        base = rope.number("rope_theta", base)
        given = rope.number("partial_rotary_factor", 1 if share is None else share)
        if share is None and given != 1:
            rope.refuse("partial_rotary_factor", "1 in this family")
        if config.number("partial_rotary_factor", given) != given:
            config.refuse("partial_rotary_factor", f"{given:g}, as the other options imply")
        if head_size > _LARGEST_HEAD:
            raise ValueError(f"{config.source}: a head of {head_size:,} values is too large")
        turned = int(head_size * min(given, 2))
        if turned % 2 or not 0 < turned <= head_size or not base:
            raise ValueError(
                f"{config.source}: rotary embeddings of base {base} cannot turn {turned} of a "
                f"head's {head_size} values in pairs"
            )
        self.half, self._still = turned // 2, head_size - turned
        self._frequencies = _stretched(base ** -(np.arange(self.half) / self.half), rope)

    def tables(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """For positions [batch, tokens], what `__call__` takes: [batch, 1, tokens, head size]."""
        angles = positions[:, None, :, None] * self._frequencies
        angles = np.concatenate([-angles, angles, np.zeros((*angles.shape[:3], self._still))], -1)
        return {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}

    def __call__(self, x: Array, cos: Array, sin: Array) -> Array:
        first, second, still = np.split(x, [self.half, 2 * self.half], -1)
        return x * cos + np.concatenate([second, first, still], -1) * sin


def _stretched(frequencies: np.ndarray, rope: Settings) -> np.ndarray:
    """The frequencies of a model whose context was lengthened after its first training."""
    key = "type" if "type" in rope and "rope_type" not in rope else "rope_type"
    kind = rope.choice(key, ("default", "linear", "llama3"), "default")
    if kind == "default":
        return frequencies
    slowed = frequencies / (rope.number("factor") or rope.refuse("factor", "above 0"))
    if kind == "linear":
        return slowed
    # Pairs that turn often within the first context keep their speed, and the slowest are slowed.
    turns = rope.size("original_max_position_embeddings") * frequencies / (2 * np.pi)
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high < low:
        rope.refuse("high_freq_factor", "at least low_freq_factor")
    kept = np.interp(turns, [low, high], [0, 1])
    return kept * frequencies + (1 - kept) * slowed
