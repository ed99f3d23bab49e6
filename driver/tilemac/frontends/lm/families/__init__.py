"""The families of models. Each is plain NumPy, with the names that its checkpoints use."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..checkpoint import Checkpoint
from ..layers import Array
from ..settings import Settings
from . import gpt2, gpt_neox, llama


class Transformer(Protocol):
    """What each family's model offers."""

    #: How many different tokens it knows, and how many in a row it can read.
    vocabulary: int
    context: int
    #: Whether a bias reaches its keys, from their projection or from a norm.
    keys_have_bias: bool

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        """What the host looks up for [batch, tokens]: the arguments of `blocks`, by name."""

    @property
    def blocks(self) -> Callable[..., Array]:
        """From a `Cache` and those arguments to the last block's [batch, tokens, width]."""

    def head(self, x: Array) -> Array:
        """From that to the logits."""


#: By the model_type in config.json.
FAMILIES: dict[str, Callable[[Settings, Checkpoint], Transformer]] = {
    "llama": llama.Llama,
    "gpt2": gpt2.GPT2,
    "gpt_neox": gpt_neox.GPTNeoX,
}
