"""`make bench-perplexity`, on a small model of the same layout."""

import sys

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from benchmarks.formats import perplexity

WIDTH = 24


def test_it_runs_and_eight_bits_stay_near_float(rng, tmp_path, monkeypatch):
    letters = {chr(code): code for code in range(128)}
    Tokenizer(models.BPE(letters, [])).save(str(tmp_path / "tokenizer.json"))
    shapes = {"wte.weight": (128, WIDTH), "wpe.weight": (9, WIDTH)}
    layers = dict.fromkeys(("ln_f", "h.0.ln_1", "h.0.ln_2"), (WIDTH,))
    layers |= dict.fromkeys(("h.0.attn.c_proj", "h.0.mlp.c_fc", "h.0.mlp.c_proj"), (WIDTH, WIDTH))
    for name, shape in (layers | {"h.0.attn.c_attn": (WIDTH, 3 * WIDTH)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    tensors = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, tmp_path / "model.safetensors")
    published = []
    monkeypatch.setattr(perplexity, "LAYERS", 1)
    monkeypatch.setattr(perplexity, "passage", lambda: "wonderful")
    monkeypatch.setattr(perplexity, "publish", lambda *table: published.extend(table))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    perplexity.main()
    _, headings, rows = published
    assert headings[-1] == "Perplexity of 9 tokens"
    assert float(rows[1][-1]) == pytest.approx(float(rows[0][-1]), rel=0.02)
