"""`make bench-lm`: the figures of docs/language-models.md. Name some parts to measure only those."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tilemac as tm
from tilemac.frontends.lm import files
from tilemac.frontends.lm.checkpoint import Checkpoint
from tilemac.frontends.lm.families import FAMILIES
from tilemac.frontends.lm.model import bound_cycles
from tilemac.frontends.lm.settings import Settings

from .formats.perplexity import passage, softmax_logs
from .run import markdown, replace_section

PAGE = Path(__file__).parents[1] / "docs" / "language-models.md"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: With the most that perplexity may rise.
MODELS = {SMOL: 0.02, "distilbert/distilgpt2": 0.02, "EleutherAI/pythia-14m": 0.05}
TOKENS, CONTEXT, BATCH = 512, 128, 8


class _NoCache:
    """For one pass over a whole text."""

    def __init__(self, tokens):
        self.mask = np.where(np.tri(tokens, dtype=bool), 0, -np.inf).astype(np.float32)[None, None]

    def append(self, layer, keys, values):
        return keys, values


def float_logits(model, ids):
    """A family's own NumPy, run on the host with the checkpoint's weights in float32."""
    folder = files.folder_of(model, files.DESCRIPTIONS + files.WEIGHTS)
    config = files.read_json(folder / "config.json")
    network = FAMILIES[config["model_type"]](Settings(config, "config.json"), Checkpoint(folder))
    inputs = network.embed(np.array([ids]), np.arange(len(ids))[None])
    with np.errstate(over="ignore"):
        return network.head(network.blocks(_NoCache(len(ids)), **inputs))[0]


def accuracy(models=MODELS):
    """Perplexities on `model`."""
    for name in models:
        with tm.open("model", config="transformer") as device:
            lm = tm.load_language_model(name, device=device)
            ids = lm.encode(passage())[:TOKENS]
            logs = softmax_logs(float_logits(name, ids)), softmax_logs(lm.logits(ids))
        exact, ours = (np.exp(-it[np.arange(TOKENS - 1), ids[1:]].mean(dtype=float)) for it in logs)
        divergence = (np.exp(logs[0]) * (logs[0] - logs[1])).sum(1).mean()
        rise = f"{ours / exact - 1:+.2%}"
        yield (
            f"`{name}`",
            f"{exact:.2f}",
            f"{ours:.2f}",
            rise,
            f"{MODELS[name]:.0%}",
            f"{divergence:.4f}",
        )


def _prompts(lm, count):
    """Stretches of the text, of CONTEXT tokens each."""
    words = passage().split(" ")
    for start in range(len(words)):
        texts = (" ".join(words[start:end]) for end in range(start + 1, len(words)))
        text = next(text for text in texts if len(lm.encode(text)) >= CONTEXT)
        if len(lm.encode(text)) == CONTEXT:
            yield text
            if not (count := count - 1):
                return


def _passes(lm, count):
    """The profile and the text of `count` prompts, and then of one more token for each."""
    steps = lm.generate_batch(list(_prompts(lm, count)), 2, stop_tokens=())
    for _ in range(2):
        with lm.device.profile() as profile:
            texts = next(steps)
        yield profile, texts


def cycles():
    """SmolLM2 on the RTL."""
    with tm.open("sim", config="transformer") as device:
        lm = tm.load_language_model(SMOL, device=device)
        (prompt, _), (token, _) = _passes(lm, 1)
        share = f"{bound_cycles(lm) / token.cycles:.1%} of the bound"
        yield (
            f"a prompt of {CONTEXT} tokens",
            prompt,
            f"{prompt.utilization:.1%} utilisation",
            "75%",
        )
        yield f"a token, at a context of {CONTEXT}", token, share, "93%"
        _, (batch, _) = _passes(lm, BATCH)
        ratio = f"{batch.cycles / token.cycles:.2f} times one's cycles"
        yield f"a token for each of {BATCH} such prompts", batch, ratio, "1.25"


def _cycle_rows():
    for work, profile, result, target in cycles():
        counts = profile.cycles, profile.submissions, profile.bytes_from_device
        yield work, *(f"{count:,}" for count in counts), result, target


def _child():
    lm = tm.load_language_model(SMOL, device="model")
    times = [
        time.process_time() for _ in lm.generate("The capital of France is", 21, stop_tokens=())
    ]
    print(json.dumps([times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))


def host():
    """SmolLM2 on `model`, in a new process, before and after its weights are in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        for label in "empty", "filled":
            command = [sys.executable, "-c", f"from {__spec__.name} import _child; _child()"]
            environment = os.environ | {"TILEMAC_CACHE": cache, "OPENBLAS_NUM_THREADS": "1"}
            times, peak = json.loads(
                subprocess.check_output(command, env=environment, timeout=3600)
            )
            token = (times[-1] - times[1]) / (len(times) - 2)
            seconds = f"{times[0]:.1f} s", f"{times[1]:.1f} s", f"{token:.2f} s"
            yield label, *seconds, f"{peak / 2**30:.2f} GiB"


PARTS = {
    "accuracy": (accuracy, ["Model", "float32", "tilemac", "Change", "Target", "KL divergence"]),
    "host": (
        host,
        ["Cache", "To the first token", "To the second", "Each later one", "Peak memory"],
    ),
    "cycles": (_cycle_rows, ["Work", "Cycles", "Submissions", "Bytes back", "Result", "Target"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        if name not in PARTS:
            parser.error(f"there is no part {name!r}")
        measure, headings = PARTS[name]
        print(table := markdown(headings, measure()), flush=True)
        draft = PAGE.with_suffix(".tmp")
        draft.write_text(replace_section(PAGE.read_text("utf-8"), name, table), "utf-8")
        draft.replace(PAGE)


if __name__ == "__main__":
    main()
