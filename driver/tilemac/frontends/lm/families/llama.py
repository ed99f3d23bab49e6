"""Llama: RMS norms, rotary embeddings, grouped-query attention and a gated MLP."""

from functools import partial

import numpy as np

from ..checkpoint import Checkpoint
from ..layers import ACTIVATIONS, Array, Cache, Linear, RMSNorm, attention, split_heads
from ..rotary import Rotary
from ..settings import Settings


class Attention:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        width, self.heads = config.size("hidden_size"), config.size("num_attention_heads")
        self.shared_heads = config.divisor("num_key_value_heads", self.heads, self.heads)
        size = config.size("head_dim", width // self.heads)
        self.name, self.scale = name, size**-0.5
        self.rotary = Rotary(config, size, config.number("rope_theta", 10_000))
        linear = partial(Linear, checkpoint, bias=config.flag("attention_bias", False))
        self.q_proj = linear(f"{name}.q_proj", width, self.heads * size)
        self.k_proj = linear(f"{name}.k_proj", width, self.shared_heads * size)
        self.v_proj = linear(f"{name}.v_proj", width, self.shared_heads * size)
        self.o_proj = linear(f"{name}.o_proj", self.heads * size, width)

    def __call__(self, x: Array, cache: Cache, cos: Array, sin: Array) -> Array:
        queries = self.rotary(split_heads(self.q_proj(x), self.heads), cos, sin)
        keys = self.rotary(split_heads(self.k_proj(x), self.shared_heads), cos, sin)
        values = split_heads(self.v_proj(x), self.shared_heads)
        keys, values = cache.append(self.name, keys, values)
        return self.o_proj(attention(queries, keys, values, cache.mask, self.scale))


class MLP:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        width, inner = config.size("hidden_size"), config.size("intermediate_size")
        self.activation = ACTIVATIONS[config.choice("hidden_act", ACTIVATIONS, "silu")]
        linear = partial(Linear, checkpoint, bias=config.flag("mlp_bias", False))
        self.gate_proj = linear(f"{name}.gate_proj", width, inner)
        self.up_proj = linear(f"{name}.up_proj", width, inner)
        self.down_proj = linear(f"{name}.down_proj", inner, width)

    def __call__(self, x: Array) -> Array:
        return self.down_proj(self.activation(self.gate_proj(x)) * self.up_proj(x))


class Block:
    def __init__(self, config: Settings, checkpoint: Checkpoint, name: str) -> None:
        self.self_attn = Attention(config, checkpoint, f"{name}.self_attn")
        self.mlp = MLP(config, checkpoint, f"{name}.mlp")
        attn, mlp, norm = self.self_attn, self.mlp, partial(_norm, config, checkpoint)
        self.input_norm = norm(f"{name}.input_layernorm", attn.q_proj, attn.k_proj, attn.v_proj)
        self.mlp_norm = norm(f"{name}.post_attention_layernorm", mlp.gate_proj, mlp.up_proj)

    def __call__(self, x: Array, cache: Cache, cos: Array, sin: Array) -> Array:
        x = x + self.self_attn(self.input_norm(x), cache, cos, sin)
        return x + self.mlp(self.mlp_norm(x))


class Llama:
    def __init__(self, config: Settings, checkpoint: Checkpoint) -> None:
        config.forbid("sliding_window")
        self.vocabulary, width = config.size("vocab_size"), config.size("hidden_size")
        self.context = config.size("max_position_embeddings", 2048)
        self.keys_have_bias = config.flag("attention_bias", False)
        depth = config.size("num_hidden_layers")
        self.layers = [Block(config, checkpoint, f"model.layers.{i}") for i in range(depth)]
        self.rotary = self.layers[0].self_attn.rotary
        self.embed_tokens = checkpoint.table("model.embed_tokens.weight", self.vocabulary, width)
        self.norm = _norm(config, checkpoint, "model.norm")
        head = "model.embed_tokens" if config.flag("tie_word_embeddings", False) else "lm_head"
        self.lm_head = checkpoint.head(f"{head}.weight", width, self.vocabulary)

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": self.embed_tokens[tokens].astype(np.float32), **self.rotary.tables(positions)}

    def blocks(self, cache: Cache, x: Array, cos: Array, sin: Array) -> Array:
        for block in self.layers:
            x = block(x, cache, cos, sin)
        return x

    def head(self, x: Array) -> Array:
        return self.norm(x) @ self.lm_head


def _norm(config: Settings, checkpoint: Checkpoint, name: str, *readers: Linear) -> RMSNorm:
    epsilon = config.number("rms_norm_eps", 1e-6)
    return RMSNorm(checkpoint, name, config.size("hidden_size"), epsilon, *readers)
