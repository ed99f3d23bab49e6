"""`make bench-lm`: the figures of docs/language-models.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilemac as tm
from tilemac.frontends.lm import files
from tilemac.frontends.lm.checkpoint import Checkpoint
from tilemac.frontends.lm.decoder import Batch
from tilemac.frontends.lm.families import FAMILIES
from tilemac.frontends.lm.model import bound_cycles
from tilemac.frontends.lm.settings import Settings

from .formats.perplexity import passage, softmax_logs
from .run import markdown, write_section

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


def _prompt(lm):
    """The start of the text, of exactly CONTEXT tokens."""
    starts = (passage()[:end] for end in range(CONTEXT, 10 * CONTEXT))
    return next(text for text in starts if len(lm.encode(text)) == CONTEXT)


def step_without_prompts(lm, prompts):
    """The profile of the step that follows these prompts' tokens, on a cache that is left empty.

    Its commands are those of a real step, and no command's time depends on a value.
    """
    batch = Batch(lm._decoder, prompts, 2)  # noqa: SLF001
    batch._position = batch._prompts.shape[1]  # noqa: SLF001
    with lm.device.profile() as profile:
        np.asarray(batch.advance(np.array(prompts)[:, -1:]).tokens)
    return profile


def cycles():
    """SmolLM2 on the RTL."""

    def row(work, profile, result, target=""):
        counts = profile.cycles, profile.submissions, profile.bytes_from_device
        print(cells := [work, *(f"{count:,}" for count in counts), result, target], flush=True)
        return cells

    with tm.open("sim", config="transformer") as device:
        lm = tm.load_language_model(SMOL, device=device)
        ids = lm.encode(text := _prompt(lm))
        empty, batch = (step_without_prompts(lm, [ids] * count) for count in (1, BATCH))
        share = f"{bound_cycles(lm) / empty.cycles:.1%} of the bound"
        later = [row(f"a token after {CONTEXT}, on an empty cache", empty, share)]
        ratio = f"{batch.cycles / empty.cycles:.2f} times one's cycles"
        later += [row(f"a token each for {BATCH} prompts, on an empty cache", batch, ratio, "1.25")]

        steps, pieces = lm.generate(text, 2, stop_tokens=()), []
        with device.profile() as prompt:
            pieces.append(next(steps))
        use = f"{prompt.utilization:.1%} utilisation"
        yield row(f"a prompt of {CONTEXT} tokens", prompt, use, "75%")
        with device.profile() as token:
            pieces.append(next(steps))
        share = f"{bound_cycles(lm) / token.cycles:.1%} of the bound"
        yield row("the next token", token, share, "93%")
        yield from later
        print("It went on:", pieces)


def _timed(python, script, **environment):
    """Seconds to the first token, to the second and for each later one, and the peak of memory."""
    path = Path(__file__).with_name("token_times.py")
    environment |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [python, "-P", path, script, SMOL]
    printed = subprocess.check_output(command, env=os.environ | environment, timeout=7200)
    times, peak = json.loads(printed.splitlines()[-1])
    return np.array([times[0], times[1], np.median(np.diff(times[1:]))]), peak


def host(torch_python, released):
    """SmolLM2 on `model`, each time in a new process."""

    def row(label, seconds, peak):
        cells = [f"{it:.{1 if it > 2 else 2}f} s" for it in seconds]
        if seconds is not theirs:
            cells = [f"{a} ({b:.2f})" for a, b in zip(cells, seconds / theirs, strict=True)]
        return label, *cells, f"{peak / 2**30:.2f} GiB"

    packages = (str(Path(released, it).resolve()) for it in ("hw", "firmware", "driver", "sim"))
    theirs, peak = _timed(torch_python, "torch", PYTHONPATH=os.pathsep.join(packages))
    yield row("`torch.compile`, in the first release", theirs, peak)
    with tempfile.TemporaryDirectory() as cache:
        for label in "quantising the weights first", "with the weights in the cache":
            yield row(f"`generate`, {label}", *_timed(sys.executable, "lm", TILEMAC_CACHE=cache))


HEADINGS = {
    "accuracy": ["Model", "float32", "tilemac", "Change", "Target", "KL divergence"],
    "host": ["By", "To the first token", "To the second", "Each later one", "Peak memory"],
    "cycles": ["Work", "Cycles", "Submissions", "Bytes back", "Result", "Target"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torch_python", help="a Python that has PyTorch and transformers")
    parser.add_argument("released", help="a folder with the first release's source")
    parser.add_argument("--only", choices=HEADINGS, help="measure one table")
    options = parser.parse_args()
    host_rows = host(options.torch_python, options.released)
    for name, rows in {"accuracy": accuracy(), "host": host_rows, "cycles": cycles()}.items():
        if options.only not in (None, name):
            continue
        print(table := markdown(HEADINGS[name], rows), flush=True)
        write_section(PAGE, name, table)


if __name__ == "__main__":
    main()
