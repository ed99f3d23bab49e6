"""The layers that the families share, in plain NumPy. An `Array` is NumPy's, or a traced one."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..numpy.special import normal_cdf
from .checkpoint import Checkpoint

Array = Any


class Cache(Protocol):
    """The keys and values of the tokens so far, as [batch, heads, tokens, head size]."""

    #: Added to the scores, to hide what a token may not see: [batch, 1, new tokens, all tokens].
    mask: Array

    def append(self, layer: str, keys: Array, values: Array) -> tuple[Array, Array]:
        """Keep those of the new tokens, and give those of all."""


class Linear:
    """x @ weight + bias. PyTorch's own layer stores its weight transposed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        name: str,
        inputs: int,
        outputs: int,
        *,
        bias: bool,
        transposed: bool = True,
    ) -> None:
        self.name = name
        self.weight = checkpoint.matrix(f"{name}.weight", inputs, outputs, transposed=transposed)
        self.bias = checkpoint.array(f"{name}.bias", outputs) if bias else None

    def __call__(self, x: Array) -> Array:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


class RMSNorm:
    """Scales each token to a mean square of 1, and then by a weight."""

    def __init__(
        self, checkpoint: Checkpoint, name: str, width: int, epsilon: float, *readers: Linear
    ) -> None:
        """`readers` are all the layers that take its output."""
        self.gain = checkpoint.gain([f"{reader.name}.weight" for reader in readers])
        self.weight, self.epsilon = checkpoint.array(f"{name}.weight", width) * self.gain, epsilon

    def __call__(self, x: Array) -> Array:
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + self.epsilon) * self.weight


class LayerNorm:
    """The RMS norm of each token less its mean, plus a bias."""

    def __init__(
        self, checkpoint: Checkpoint, name: str, width: int, epsilon: float, *readers: Linear
    ) -> None:
        self.scale = RMSNorm(checkpoint, name, width, epsilon, *readers)
        self.bias = checkpoint.array(f"{name}.bias", width) * self.scale.gain

    def __call__(self, x: Array) -> Array:
        return self.scale(x - np.mean(x, -1, keepdims=True)) + self.bias


def silu(x: Array) -> Array:
    """x * sigmoid(x)."""
    return x / (1 + np.exp(-x))


def gelu(x: Array) -> Array:
    """x times the chance that a normal variable is less."""
    return normal_cdf(x) * x


def gelu_tanh(x: Array) -> Array:
    """GELU's approximation x * (1 + tanh(u)) / 2, which is x * sigmoid(2 * u)."""
    gain = -2 * math.sqrt(2 / math.pi)
    return x / (1 + np.exp((x * x * (0.044715 * gain) + gain) * x))


#: By their names in config.json.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": silu,
    "swish": silu,
    "gelu": gelu,
    "gelu_new": gelu_tanh,
    "gelu_fast": gelu_tanh,
    "gelu_pytorch_tanh": gelu_tanh,
    "relu": lambda x: np.maximum(x, 0),
}


def softmax(x: Array) -> Array:
    """Along the last axis."""
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def split_heads(x: Array, heads: int) -> Array:
    """[batch, tokens, width] as [batch, heads, tokens, head size]."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def attention(queries: Array, keys: Array, values: Array, mask: Array, scale: float) -> Array:
    """Scaled dot-product attention, with its heads joined again: [batch, tokens, width].

    With fewer heads of keys and values, each serves a group of neighbouring heads of queries.
    """
    batch, heads, tokens, size = queries.shape
    grouped = queries.reshape(batch, keys.shape[1], -1, tokens, size)
    scores = grouped @ keys[:, :, None].mT * scale + mask[:, :, None]
    mixed = softmax(scores) @ values[:, :, None]
    return mixed.reshape(batch, heads, tokens, size).swapaxes(1, 2).reshape(batch, tokens, -1)
