"""Write build/tiny-llama: a Llama of two blocks with random weights, in Hugging Face's layout."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

FOLDER = Path("build/tiny-llama")
WIDTH, INNER, VOCABULARY, BLOCKS = 64, 256, 512, 2

block = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
block |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH)}
block |= {"mlp.down_proj": (WIDTH, INNER)}
block |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
shapes = {f"model.layers.{n}.{name}": it for n in range(BLOCKS) for name, it in block.items()}
shapes |= {"model.embed_tokens": (VOCABULARY, WIDTH), "lm_head": (VOCABULARY, WIDTH)}
shapes |= {"model.norm": (WIDTH,)}
rng = np.random.default_rng(0)
tensors = {
    f"{name}.weight": rng.normal(len(shape) == 1, 0.2, shape).astype(np.float32)
    for name, shape in shapes.items()
}

config = {"model_type": "llama", "vocab_size": VOCABULARY, "num_hidden_layers": BLOCKS}
config |= {"hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": 2}
words = ["?", "Once", "upon", "a", "time", *(f"word{n}" for n in range(5, VOCABULARY))]
vocabulary = {word: number for number, word in enumerate(words)}
tokenizer = {
    "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    "pre_tokenizer": {"type": "WhitespaceSplit"},
}

FOLDER.mkdir(parents=True, exist_ok=True)
save_file(tensors, FOLDER / "model.safetensors")
(FOLDER / "config.json").write_text(json.dumps(config))
(FOLDER / "tokenizer.json").write_text(json.dumps(tokenizer))
print(f"wrote {FOLDER}, with {sum(it.size for it in tensors.values()):,} parameters")
