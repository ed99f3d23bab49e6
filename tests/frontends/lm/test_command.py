"""`tilemac generate`, and the example."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.frontends.lm import models
from tilemac.frontends.lm import quantized
from tilemac_build import progress

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def own_weights(tmp_path, monkeypatch):
    """The weights go to a cache of the test's own, while simulators stay in the shared one."""
    load = quantized.load

    def patched(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("TILEMAC_CACHE", str(tmp_path / "cache"))
            return load(*arguments)

    monkeypatch.setattr(quantized, "load", patched)


def test_the_text_and_then_its_cost(cli, folder, lm, monkeypatch):
    wanted = "".join(lm.generate("w7 w8", 4))
    shown, task = [], progress.task

    def noted(description, total=None):
        shown.append((description, not progress._hidden.is_set()))
        return task(description, total)

    monkeypatch.setattr(progress, "task", noted)
    run = cli("generate", folder, "w7 w8", "--max-tokens=4", "--device=model")
    text, blank, cost = run.out.splitlines()
    assert (run.status, text, blank) == (0, wanted, "")
    assert re.fullmatch(
        r"2 tokens in and 4 out, on model, which measures no cycles: "
        r"an estimated [\d,]+ cycles a token, which would be [\d.]+% of the bound",
        cost,
    )
    # The second compile comes in the middle of a line of text.
    assert ("Reading the prompt", True) in shown
    assert [visible for name, visible in shown if name == "Compiling"] == [True, False]


def test_chat_and_sampling_as_json(cli, folder, lm):
    messages = [{"role": "system", "content": "w6"}, {"role": "user", "content": "w7"}]
    pieces = list(lm.generate(messages, 4, temperature=2, top_k=9, seed=3))
    options = [
        "--system=w6",
        "--temperature=2",
        "--top-k=9",
        "--seed=3",
        "--device=model",
        "--json",
    ]
    result = json.loads(cli("generate", folder, "w7", *options, "--stop", pieces[3]).out)
    assert (result["text"], result["prompt_tokens"]) == ("".join(pieces[:3]), 6)
    assert (result["cycles_per_token"], result["submissions_per_token"]) == (None, 1)
    assert result["bytes_from_device_per_token"] == 4 * models.VOCABULARY
    page = (ROOT / "docs" / "language-models.md").read_text("utf-8")
    documented = re.findall(r"`(\w+)`", re.search(r"\| `--json` \|(.*)\. What", page)[1])
    assert list(result) == documented


def test_by_default_the_rtl_measures_the_share_of_the_bound(cli, folder):
    run = cli("generate", folder, "w7", "--chat", "--max-tokens=2", "--json")
    result = json.loads(run.out)
    assert result["uri"].startswith("sim")
    assert (result["prompt_tokens"], result["tokens"]) == (4, 2)
    assert result["bound_cycles_per_token"] == 24_576 / 16
    share = result["bound_cycles_per_token"] / result["cycles_per_token"]
    assert 0 < result["share_of_bound"] == share < 1
    assert result["prompt_cycles"] > result["cycles_per_token"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "the prompt is empty"),
        (["w7", "--max-tokens=200"], "would pass the model's context"),
        (["w7", "--config=default"], "needs float lanes"),
    ],
)
def test_an_error_is_one_line(cli, folder, arguments, message):
    run = cli("generate", folder, *arguments, "--device=model")
    assert (run.status, run.out, len(run.err.splitlines())) == (1, "", 1)
    assert message in run.err


def test_the_example(folder, monkeypatch, capsys):
    script = str(ROOT / "examples" / "language_model.py")
    monkeypatch.setattr(sys, "argv", [script, str(folder)])
    runpy.run_path(script, run_name="__main__")
    assert "Together, in 8 submissions" in capsys.readouterr().out
