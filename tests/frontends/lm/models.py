"""Small random models of each family, as folders in Hugging Face's layout."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, VOCABULARY, CONTEXT, LAYERS = 32, 80, 96, 200, 2
END, START = 0, 1
#: A token is a word with the space before it.
WORDS = ["</s>", "<s>", "?", *(f"w{number}" for number in range(3, VOCABULARY))]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ {'system': ' w3 ', 'user': ' w4 '}[message.role] + message.content }}"
    "{% endfor %}{% if add_generation_prompt %} w5{% endif %}"
)
_SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": CONTEXT,
}
CONFIGS = {
    "llama": _SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2},
    "gpt2": {
        "n_embd": WIDTH,
        "n_inner": INNER,
        "n_layer": LAYERS,
        "n_positions": CONTEXT,
        "n_head": 2,
        "tie_word_embeddings": False,
    },
    "gpt_neox": _SIZES | {"num_attention_heads": 2},
}


def _shapes(family):
    """Of each layer's weight: those outside the blocks, a block's prefix, and those inside."""
    table, norm, square = (VOCABULARY, WIDTH), (WIDTH,), (WIDTH, WIDTH)
    norms = {"input_layernorm": norm, "post_attention_layernorm": norm}
    if family == "llama":
        block = norms | {f"self_attn.{it}_proj": square for it in "qo"}
        block |= {f"self_attn.{it}_proj": (WIDTH // 2, WIDTH) for it in "kv"}
        block |= {f"mlp.{it}_proj": (INNER, WIDTH) for it in ("gate", "up")}
        block |= {"mlp.down_proj": (WIDTH, INNER)}
        return (
            {"model.embed_tokens": table, "model.norm": norm, "lm_head": table},
            "model.layers",
            block,
        )
    if family == "gpt2":
        block = {
            "ln_1": norm,
            "ln_2": norm,
            "attn.c_attn": (WIDTH, 3 * WIDTH),
            "attn.c_proj": square,
        }
        block |= {"mlp.c_fc": (WIDTH, INNER), "mlp.c_proj": (INNER, WIDTH)}
        outer = {"transformer.wte": table, "transformer.wpe": (CONTEXT, WIDTH), "lm_head": table}
        return outer | {"transformer.ln_f": norm}, "transformer.h", block
    block = norms | {"attention.query_key_value": (3 * WIDTH, WIDTH), "attention.dense": square}
    block |= {"mlp.dense_h_to_4h": (INNER, WIDTH), "mlp.dense_4h_to_h": (WIDTH, INNER)}
    outer = {"gpt_neox.embed_in": table, "gpt_neox.final_layer_norm": norm, "embed_out": table}
    return outer, "gpt_neox.layers", block


def tensors_of(family, seed=0):
    rng, (outer, prefix, block) = np.random.default_rng(seed), _shapes(family)
    inner = {f"{prefix}.{at}.{name}": it for at in range(LAYERS) for name, it in block.items()}
    tensors = {}
    for name, shape in (outer | inner).items():
        is_norm = len(shape) == 1
        tensors[f"{name}.weight"] = rng.normal(is_norm, 0.2, shape)
        if family != "llama" and (is_norm or name in inner):
            tensors[f"{name}.bias"] = rng.normal(0, 0.2, shape[-1 if family == "gpt2" else 0])
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def write_json(path, contents):
    path.write_text(json.dumps(contents), "utf-8")


def change_json(path, **changes):
    write_json(path, json.loads(path.read_text("utf-8")) | changes)


def write_tokenizer(folder, model=None, pre_tokenizer=None, decoder=None):
    """By default it knows WORDS."""
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    model = model or {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    special = [{"id": it, "content": WORDS[it], "special": True, **flags} for it in (END, START)]
    description = {"version": "1.0", "added_tokens": special, "model": model, "decoder": decoder}
    description["pre_tokenizer"] = pre_tokenizer or {"type": "WhitespaceSplit"}
    write_json(folder / "tokenizer.json", description)
    options = {"bos_token": WORDS[START], "chat_template": TEMPLATE}
    write_json(folder / "tokenizer_config.json", options)


def write_model(folder, family="llama", **options):
    """The folder, with a model in it. The options are added to its config.json."""
    folder.mkdir(exist_ok=True)
    common = {"model_type": family, "vocab_size": VOCABULARY}
    ends = {"bos_token_id": START, "eos_token_id": END}
    write_json(folder / "config.json", common | ends | CONFIGS[family] | options)
    save_file(tensors_of(family), folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder)
    return folder


def text_of(ids):
    """What these tokens add to a text."""
    return "".join(f" {WORDS[token]}" for token in ids if token > START)


def error_of(found, wanted):
    """The root mean square of the difference, over that of what was wanted."""
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
