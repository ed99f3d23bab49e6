"""`token_times.py lm|torch MODEL`: the CPU time at each token on `model`, and the peak of memory.

It is a script of its own, so that it also runs on an older tilemac.
"""

import json
import re
import sys
import time
from pathlib import Path

import tilemac as tm

PROMPT = "The capital of France is"


def with_lm(name):
    return tm.load_language_model(name, device="model").generate(PROMPT, 20, stop_tokens=())


def with_torch(name):
    """At the precision that is quickest, and with a key-value cache."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    ids, cache = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids, None
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    with tm.open("model") as device, torch.no_grad():
        options = {"device": device, "precision": "int8"}
        forward = torch.compile(model, backend="tilemac", dynamic=True, options=options)
        for _ in range(5):
            outputs = forward(input_ids=ids, past_key_values=cache, use_cache=True)
            ids, cache = outputs.logits[:, -1:].argmax(-1), outputs.past_key_values
            yield ids


if __name__ == "__main__":
    tokens = {"lm": with_lm, "torch": with_torch}[sys.argv[1]](sys.argv[2])
    times = [time.process_time() for _ in tokens]
    # getrusage's peak would be the parent's, if that was higher when it started this process.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text("utf-8"))
    print(json.dumps([times, int(peak[1]) * 1024]))
