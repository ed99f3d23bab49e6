"""distilgpt2 under torch.compile: every product on the device, and the same tokens as PyTorch's.

It needs `pip install ".[torch,transformers]"`, and downloads the model (350 MB) from the Hugging
Face Hub. Each token is many passes over 82 million weights, so on `sim` ask for `--tokens 1`.
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilemac as tm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--prompt", default="The best way to learn is")
parser.add_argument("--tokens", type=int, default=20)
parser.add_argument("--device", default="model")
parser.add_argument("--precision", choices=["int8"], help="one pass, which may change the tokens")
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model).eval()
prompt = tokenizer(options.prompt, return_tensors="pt")


def generate():
    tokens = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)
    return tokens[0, prompt["input_ids"].shape[1] :].tolist()


expected = generate()
with tm.open(options.device) as device:
    # `generate` calls the model's own forward, so that is what must be compiled.
    model.forward = torch.compile(
        model.forward,
        backend="tilemac",
        dynamic=True,
        options={"device": device, "precision": options.precision},
    )
    start = time.perf_counter()
    with device.profile() as profile:
        tokens = generate()
    print(f"{device.uri}, {time.perf_counter() - start:.0f} s: {profile}")

print(f"PyTorch: {tokenizer.decode(expected)!r}")
print(f"tilemac: {tokenizer.decode(tokens)!r}")
assert profile.macs
assert tokens == expected or options.precision == "int8"
