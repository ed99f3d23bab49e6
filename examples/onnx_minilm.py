"""Sentence embeddings from all-MiniLM-L6-v2, with every matrix product on the device.

It needs `pip install ".[onnx,examples]"`, and downloads the model (90 MB) from the Hugging Face
Hub. To use a copy that you have, name a folder that holds tokenizer.json and onnx/model.onnx.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tilemac as tm

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = "The cat sleeps on the sofa.", "A kitten is napping.", "Interest rates rose again."


def fetch(model, name):
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def tokenise(model):
    """The model's inputs, with each sentence padded to the longest."""
    tokenizer = Tokenizer.from_file(fetch(model, "tokenizer.json"))
    # Before its version 1, which transformers does not yet accept, a tokenizer is ready as it is.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    encodings = [tokenizer.encode(sentence) for sentence in SENTENCES]
    # The file asks for padding to a fixed length, which is far more than these need.
    tokens = [np.compress(it.attention_mask, it.ids) for it in encodings]
    lengths = np.array([len(row) for row in tokens])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(tokens)
    return {"input_ids": ids, "attention_mask": np.int64(mask), "token_type_ids": 0 * ids}


def embeddings(states, inputs):
    """The mean of each sentence's token states, as a unit vector."""
    sums = (states.astype(np.float64) * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def compare(path, inputs, device):
    """Our embeddings, each one's cosine similarity to onnxruntime's, and the run's profile."""
    network = tm.load_model(path, device=device)
    with device.profile() as profile:
        ours = embeddings(network.run(inputs)["last_hidden_state"], inputs)
    theirs = embeddings(onnxruntime.InferenceSession(path).run(None, inputs)[0], inputs)
    return ours, (ours * theirs).sum(axis=1), profile


def least_cosine(file):
    """Dynamic quantisation turns a float's last bit into a whole step, and that spreads."""
    return 0.99 if "quantized" in file else 0.999


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL, help="a name or a folder")
    parser.add_argument("--file", default="onnx/model.onnx", help="or onnx/model_quantized.onnx")
    options = parser.parse_args()
    with tm.open() as device:
        path = fetch(options.model, options.file)
        ours, agreement, profile = compare(path, tokenise(options.model), device)
        print(f"On {device.uri}: {profile}")
    print("Cosine similarity to the first sentence, and to onnxruntime's embedding")
    for sentence, likeness, cosine in zip(SENTENCES, ours @ ours[0], agreement, strict=True):
        print(f"{likeness:6.3f}  {cosine:.7f}  {sentence}")
    assert agreement.min() > least_cosine(options.file)


if __name__ == "__main__":
    main()
