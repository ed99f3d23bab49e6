"""`make bench-perplexity`: what quantising costs distilgpt2, on the opening of alice.txt's book.

The four linear layers of each block run on the device. The rest runs in NumPy, in float32.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tilemac as tm

from . import ALL_OPTIONS, publish

LAYERS, HEADS = 6, 12


def passage():
    """The text after its credit, with a line for each paragraph."""
    _, *paragraphs = Path(__file__).with_name("alice.txt").read_text("utf-8").split("\n\n")
    return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def softmax_logs(x):
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def attend(packed):
    """Causal attention, from each token's queries, keys and values side by side."""
    tokens = len(packed)
    q, k, v = packed.reshape(tokens, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = q @ k.swapaxes(1, 2) * q.shape[2] ** -0.5
    shares = np.exp(softmax_logs(np.where(np.tri(tokens, dtype=bool), scores, -np.inf)))
    return (shares @ v).swapaxes(0, 1).reshape(tokens, -1)


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))


def perplexity(tensors, tokens, multiply):
    """Of each token but the first, given all before it."""

    def linear(x, name):
        return multiply(x, tensors[f"{name}.weight"]) + tensors[f"{name}.bias"]

    def normalise(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    x = tensors["wte.weight"][tokens] + tensors["wpe.weight"][: len(tokens)]
    for block in (f"h.{layer}" for layer in range(LAYERS)):
        packed = linear(normalise(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        x = x + linear(attend(packed), f"{block}.attn.c_proj")
        hidden = linear(normalise(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + linear(gelu(hidden), f"{block}.mlp.c_proj")
    logs = softmax_logs(normalise(x, "ln_f") @ tensors["wte.weight"].T)
    return float(np.exp(-logs[np.arange(len(tokens) - 1), tokens[1:]].mean(dtype=np.float64)))


def methods(device):
    """For each row of the table: its weights, its activations, where it runs, and how."""

    def quantized(bits, group, precision=None):
        def multiply(x, w):
            return device.matmul(x, tm.quantize(w, bits=bits, group=group), precision=precision)

        weights = f"{bits} bits, " + (f"groups of {group}" if group else "a scale a column")
        return weights, precision or "float32", f"`{device.uri}`", multiply

    yield "float32", "float32", "NumPy", np.matmul
    yield quantized(8, None)
    yield quantized(8, None, "int8")
    yield quantized(4, 128)
    yield quantized(4, 32)
    yield quantized(4, 32, "int8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="distilbert/distilgpt2", help="or a folder")
    parser.add_argument("--device", default="model")
    arguments = parser.parse_args()

    def fetch(name):
        local = Path(arguments.model, name)
        return str(local) if local.parent.is_dir() else hf_hub_download(arguments.model, name)

    tokens = Tokenizer.from_file(fetch("tokenizer.json")).compile().encode(passage()).ids
    stored = load_file(fetch("model.safetensors"))
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in stored.items()}
    with tm.open(arguments.device, config=ALL_OPTIONS) as device:
        rows = [
            (*labels, f"{perplexity(tensors, tokens, multiply):.2f}")
            for *labels, multiply in methods(device)
        ]
    headings = ["Weights", "Activations", "Multiplied on", f"Perplexity of {len(tokens)} tokens"]
    publish("perplexity", headings, rows)


if __name__ == "__main__":
    main()
