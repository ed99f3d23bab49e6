"""Real data: distilgpt2's token embeddings times the first weight matrix of its first MLP.

It needs `pip install ".[examples]"`, and downloads the model (350 MB) from the Hugging Face
Hub. To use a copy that you have, name a folder that holds tokenizer.json and model.safetensors.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

import tilemac as tm

TEXT = "A systolic array passes each operand from neighbour to neighbour, one step a cycle."

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="distilbert/distilgpt2", help="a name or a folder")
model = parser.parse_args().model


def fetch(name):
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


tokens = Tokenizer.from_file(fetch("tokenizer.json")).compile().encode(TEXT).ids
with safe_open(fetch("model.safetensors"), framework="numpy") as tensors:
    x = tensors.get_tensor("transformer.wte.weight")[tokens]
    weights = tensors.get_tensor("transformer.h.0.mlp.c_fc.weight")

true = x.astype(np.float64) @ weights
size = np.abs(x).astype(np.float64) @ np.abs(weights)


def errors(result):
    """The worst error as a share of |x| @ |w|, and the 2-norm of all as a share of the result's."""
    return (np.abs(result - true) / size).max(), np.linalg.norm(result - true) / np.linalg.norm(
        true
    )


with tm.open() as device:
    print(f"{x.shape} @ {weights.shape}, {x.dtype}, on {device.uri}; errors against float64 NumPy")
    print("NumPy float32     worst {:.1e}, overall {:.1e}".format(*errors(x @ weights)))
    w = device.asarray(weights)
    for precision, limit in (None, 4 * np.finfo(np.float32).eps), ("int8", 0.05):
        with device.profile() as profile:
            y = device.matmul(x, w, precision=precision)
        worst, overall = errors(np.asarray(y))
        assert worst <= limit
        print(f"precision={precision!s:7} worst {worst:.1e}, overall {overall:.1e}  {profile}")
