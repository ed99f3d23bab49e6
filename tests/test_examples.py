"""Every example runs, on the default device. Each asserts its own results."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("[0-9][0-9]_*.py"))


def stand_in_for_distilgpt2(folder):
    """A small model of the same layout, so that the tests download nothing."""
    rng = np.random.default_rng(0)
    letters = {chr(code): code for code in range(128)}
    Tokenizer(models.BPE(letters, [])).save(str(folder / "tokenizer.json"))
    shapes = {"transformer.wte.weight": (128, 48), "transformer.h.0.mlp.c_fc.weight": (48, 32)}
    tensors = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return [str(folder)]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    arguments = stand_in_for_distilgpt2(tmp_path) if "distilgpt2" in script.stem else []
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    if script.stem.endswith("passes"):
        assert printed in (ROOT / "docs" / "numerics.md").read_text()
