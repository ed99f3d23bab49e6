"""GPT-NeoX, as in Pythia: rotary embeddings on part of a head, and attention beside the MLP."""

from functools import partial

import numpy as np

from ..checkpoint import Checkpoint
from ..layers import ACTIVATIONS, Array, Cache, LayerNorm, Linear, attention, split_heads
from ..rotary import Rotary
from ..settings import Settings


class Attention:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        width = config.size("hidden_size")
        self.name, self.heads = name, config.divisor("num_attention_heads", width)
        size = width // self.heads
        self.scale = size**-0.5
        base, share = config.number("rotary_emb_base", 10_000), config.number("rotary_pct", 0.25)
        self.rotary = Rotary(config, size, base, share)
        linear = partial(Linear, checkpoint, bias=config.flag("attention_bias", True))
        self.query_key_value = linear(f"{name}.query_key_value", width, 3 * width)
        self.dense = linear(f"{name}.dense", width, width)

    def __call__(self, x: Array, cache: Cache, cos: Array, sin: Array) -> Array:
        queries, keys, values = np.split(split_heads(self.query_key_value(x), self.heads), 3, -1)
        queries, keys = self.rotary(queries, cos, sin), self.rotary(keys, cos, sin)
        keys, values = cache.append(self.name, keys, values)
        return self.dense(attention(queries, keys, values, cache.mask, self.scale))


class MLP:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        width, inner = config.size("hidden_size"), config.size("intermediate_size")
        self.activation = ACTIVATIONS[config.choice("hidden_act", ACTIVATIONS, "gelu")]
        self.dense_h_to_4h = Linear(checkpoint, f"{name}.dense_h_to_4h", width, inner, bias=True)
        self.dense_4h_to_h = Linear(checkpoint, f"{name}.dense_4h_to_h", inner, width, bias=True)

    def __call__(self, x: Array) -> Array:
        return self.dense_4h_to_h(self.activation(self.dense_h_to_4h(x)))


class Block:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        self.parallel = config.flag("use_parallel_residual", True)
        self.attention = Attention(config, checkpoint, f"{name}.attention")
        self.mlp = MLP(config, checkpoint, f"{name}.mlp")
        norm = partial(_norm, config, checkpoint)
        self.input_norm = norm(f"{name}.input_layernorm", self.attention.query_key_value)
        self.mlp_norm = norm(f"{name}.post_attention_layernorm", self.mlp.dense_h_to_4h)

    def __call__(self, x: Array, cache: Cache, cos: Array, sin: Array) -> Array:
        attended = x + self.attention(self.input_norm(x), cache, cos, sin)
        return attended + self.mlp(self.mlp_norm(x if self.parallel else attended))


class GPTNeoX:
    def __init__(self, config: Settings, checkpoint: Checkpoint) -> None:
        self.vocabulary, width = config.size("vocab_size"), config.size("hidden_size")
        self.context = config.size("max_position_embeddings", 2048)
        self.keys_have_bias = True
        depth = config.size("num_hidden_layers")
        self.layers = [Block(config, checkpoint, f"gpt_neox.layers.{i}") for i in range(depth)]
        self.rotary = self.layers[0].attention.rotary
        self.embed_in = checkpoint.table("gpt_neox.embed_in.weight", self.vocabulary, width)
        self.final_norm = _norm(config, checkpoint, "gpt_neox.final_layer_norm")
        head = "gpt_neox.embed_in" if config.flag("tie_word_embeddings", False) else "embed_out"
        self.embed_out = checkpoint.head(f"{head}.weight", width, self.vocabulary)

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": self.embed_in[tokens].astype(np.float32), **self.rotary.tables(positions)}

    def blocks(self, cache: Cache, x: Array, cos: Array, sin: Array) -> Array:
        for block in self.layers:
            x = block(x, cache, cos, sin)
        return x

    def head(self, x: Array) -> Array:
        return self.final_norm(x) @ self.embed_out


def _norm(config: Settings, checkpoint: Checkpoint, name: str, *readers: Linear) -> LayerNorm:
    epsilon = config.number("layer_norm_eps", 1e-5)
    return LayerNorm(checkpoint, name, config.size("hidden_size"), epsilon, *readers)
