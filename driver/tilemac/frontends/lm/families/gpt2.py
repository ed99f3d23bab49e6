"""GPT-2: layer norms, learned position embeddings, and one product for queries, keys and values."""

from functools import partial

import numpy as np

from ..checkpoint import Checkpoint
from ..layers import ACTIVATIONS, Array, Cache, LayerNorm, Linear, attention, split_heads
from ..settings import Settings

#: Its checkpoints' name for a linear layer whose weight is [inputs, outputs].
Conv1D = partial(Linear, bias=True, transposed=False)


class Attention:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str, layer: int) -> None:
        width = config.size("n_embd")
        self.name, self.heads = name, config.divisor("n_head", width)
        self.scale = (width // self.heads) ** -0.5 if config.flag("scale_attn_weights", True) else 1
        if config.flag("scale_attn_by_inverse_layer_idx", False):
            self.scale /= layer + 1
        self.c_attn = Conv1D(checkpoint, f"{name}.c_attn", width, 3 * width)
        self.c_proj = Conv1D(checkpoint, f"{name}.c_proj", width, width)

    def __call__(self, x: Array, cache: Cache) -> Array:
        queries, keys, values = np.split(split_heads(self.c_attn(x), 3 * self.heads), 3, axis=1)
        keys, values = cache.append(self.name, keys, values)
        return self.c_proj(attention(queries, keys, values, cache.mask, self.scale))


class MLP:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        width = config.size("n_embd")
        inner = config.size("n_inner", 4 * width)
        self.activation = ACTIVATIONS[config.choice("activation_function", ACTIVATIONS, "gelu_new")]
        self.c_fc = Conv1D(checkpoint, f"{name}.c_fc", width, inner)
        self.c_proj = Conv1D(checkpoint, f"{name}.c_proj", inner, width)

    def __call__(self, x: Array) -> Array:
        return self.c_proj(self.activation(self.c_fc(x)))


class Block:
    def __init__(self, config: Settings, checkpoint: Checkpoint, layer: int) -> None:
        name = f"transformer.h.{layer}"
        self.attn = Attention(config, checkpoint, f"{name}.attn", layer)
        self.mlp = MLP(config, checkpoint, f"{name}.mlp")
        self.ln_1 = _norm(config, checkpoint, f"{name}.ln_1", self.attn.c_attn)
        self.ln_2 = _norm(config, checkpoint, f"{name}.ln_2", self.mlp.c_fc)

    def __call__(self, x: Array, cache: Cache) -> Array:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2:
    def __init__(self, config: Settings, checkpoint: Checkpoint) -> None:
        config.forbid("add_cross_attention")
        self.vocabulary, width = config.size("vocab_size"), config.size("n_embd")
        self.context = config.size("n_positions", 1024)
        self.keys_have_bias = True
        self.h = [Block(config, checkpoint, layer) for layer in range(config.size("n_layer"))]
        self.wte = checkpoint.table("transformer.wte.weight", self.vocabulary, width)
        self.wpe = checkpoint.array("transformer.wpe.weight", self.context, width)
        self.ln_f = _norm(config, checkpoint, "transformer.ln_f")
        head = "transformer.wte" if config.flag("tie_word_embeddings", True) else "lm_head"
        self.lm_head = checkpoint.head(f"{head}.weight", width, self.vocabulary)

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": self.wte[tokens].astype(np.float32) + self.wpe[positions]}

    def blocks(self, cache: Cache, x: Array) -> Array:
        for block in self.h:
            x = block(x, cache)
        return x

    def head(self, x: Array) -> Array:
        return self.ln_f(x) @ self.lm_head


def _norm(config: Settings, checkpoint: Checkpoint, name: str, *readers: Linear) -> LayerNorm:
    epsilon = config.number("layer_norm_epsilon", 1e-5)
    return LayerNorm(checkpoint, name, config.size("n_embd"), epsilon, *readers)
