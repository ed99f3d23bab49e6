"""`tilemac explain MODEL`: the page's data against what the same model costs in an ordinary run."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.frontends.lm import models
from tests.frontends.lm.test_command import own_weights  # noqa: F401
from tests.frontends.onnx.graphs import Graph, floats, integers
from tests.frontends.tflite.builder import Builder
from tests.frontends.tflite.test_state import lstm, streaming
from tests.saved import samples
from tests.tools.explain.test_explanation import data_of

HOSTILE = "</script><img src=x onerror=console.log(1)>$run&lt<!--"


def write_onnx(path):
    """A product on the device, and then an operator that only the host has."""
    graph, rng = Graph(), np.random.default_rng(0)
    sums = graph.MatMulInteger(graph.input(integers(rng, 40, 32)), integers(rng, 32, 48))
    graph.nodes[-1].name = HOSTILE
    graph.CumSum(sums, np.int64(0))
    path.write_bytes(graph.model(dtype=np.int32).SerializeToString())
    return path


@pytest.fixture
def explain(cli, tmp_path):
    def run(*arguments):
        ran = cli("explain", *arguments, "-o", tmp_path / "page.html")
        assert ran.status == 0, ran.err
        page = (tmp_path / "page.html").read_text("utf-8")
        assert str(tmp_path) not in page and "<!--" not in page
        return data_of(page), ran.out

    return run


def test_a_models_layers_cost_what_tilemac_run_measures(explain, cli, rng, tmp_path):
    build = Builder(rng)
    x = build.conv(build.input((1, 8, 8, 16)), 32, activation="RELU")
    (path := tmp_path / "m.tflite").write_bytes(build.finish(build.dense(build.mean(x, [1, 2]), 5)))
    np.save(tmp_path / "x.npy", np.zeros((1, 8, 8, 16), np.int8))
    ran = json.loads(cli("run", path, tmp_path / "x.npy", "--device=sim", "--json").out)
    data, said = explain(path, "--device=sim")
    cycles = [layer["cost"]["cycles"] for layer in data["layers"]]
    assert cycles == pytest.approx([layer["cost"]["cycles"] for layer in ran["layers"]], rel=0.02)
    assert [layer["start"] for layer in data["layers"]] == [0, *np.cumsum(cycles)[:-1]]
    assert data["whole"]["cycles"] == pytest.approx(ran["runs"][0]["cost"]["cycles"], rel=0.02)
    assert data["measured"] and "estimate" not in said
    assert all(layer["cost"]["limit"] for layer in data["layers"])
    assert [layer["result"] for layer in data["layers"]] == ["device", "device", "host"]
    first, later = data["traffic"]
    assert (later["submissions"], later["bytes_from_device"]) == (1, 5)
    assert first["bytes_to_device"] - later["bytes_to_device"] == data["memory"]["weights"]


def test_the_hosts_layers_show_and_estimates_are_named(explain, tmp_path):
    data, said = explain(write_onnx(tmp_path / "m.onnx"), "--device=model")
    product, *others = data["layers"]
    assert (product["name"], product["where"], product["result"]) == (HOSTILE, "device", "host")
    assert {(it["where"], it["cost"]) for it in others} == {("host", None)}
    assert ["CumSum"] in [it["ops"] for it in others]
    assert not data["measured"] and data["whole"]["limit"] is None and "an estimated" in said


def test_a_float_product_costs_what_it_does_on_real_values(explain, cli, rng, tmp_path):
    graph = Graph()
    graph.MatMul(graph.input(x := floats(rng, 8, 16)), floats(rng, 16, 16))
    (path := tmp_path / "m.onnx").write_bytes(graph.model().SerializeToString())
    np.save(tmp_path / "x.npy", x)
    ran = json.loads(cli("run", path, tmp_path / "x.npy", "--device=model", "--json").out)
    data, _ = explain(path, "--device=model")
    assert data["whole"]["macs"] == pytest.approx(ran["runs"][0]["cost"]["macs"], rel=0.5)
    first, later = (it["bytes_to_device"] for it in data["traffic"])
    assert data["memory"]["weights"] == first - later > 16 * 16


def test_a_step_of_several_layers_has_its_result_after_the_last(explain, rng, tmp_path):
    build = Builder(rng, "int16")
    x = build.conv(build.input((1, 8, 8, 2)), 8)
    (path := tmp_path / "m.tflite").write_bytes(build.finish(x))
    layers = explain(path, "--device=model")[0]["layers"]
    assert len(layers) > 1
    assert [it["part"] for it in layers] == [[n + 1, len(layers)] for n in range(len(layers))]
    assert [it["result"] for it in layers] == [*[None] * (len(layers) - 1), "host"]


@pytest.mark.parametrize("stays", [True, False], ids=["variables", "lstm"])
def test_only_state_that_the_device_makes_is_in_its_memory(explain, rng, tmp_path, stays):
    build = Builder(rng)
    output = streaming(build, 1)[0] if stays else lstm(build, (1, 2, 9))
    (path := tmp_path / "m.tflite").write_bytes(build.finish(output))
    assert bool(explain(path, "--device=model")[0]["memory"]["state"]) == stays


@pytest.mark.parametrize("path", [samples.MODEL, samples.KERNEL], ids=["model", "kernel"])
def test_a_saved_program(explain, path):
    data, _ = explain(path, "--device=model", "--config=tiny")
    assert data["name"] == path.name and data["length"] > 0 and data["memory"]["weights"] > 0
    assert sum(it["cost"]["macs"] for it in data["layers"] if it["cost"]) == data["whole"]["macs"]


@pytest.mark.parametrize("family", models.CONFIGS)
def test_a_token_is_the_one_that_generate_gives(explain, tmp_path, family):
    folder = models.write_model(tmp_path / family, family)
    data, _ = explain(folder, "--device=model", "--prompt=w7 w8")
    lm = tm.load_language_model(folder, device="model")
    with lm.device:
        wanted = list(lm.generate("w7 w8", 2, stop_tokens=()))
    assert [data["token"]["given"], data["token"]["made"]] == wanted
    assert sum(layer["cost"]["macs"] for layer in data["layers"]) == data["whole"]["macs"]
    tables = {"model.embed_tokens", "transformer.wte", "transformer.wpe", "gpt_neox.embed_in"}
    matrices = {
        n.removesuffix(".weight") for n, it in models.tensors_of(family).items() if it.ndim > 1
    }
    assert {layer["name"] for layer in data["layers"]} >= matrices - tables
    assert (data["traffic"][1]["submissions"], data["traffic"][1]["bytes_from_device"]) == (1, 4)
    assert data["memory"]["cache"] > 0 and data["memory"]["scores"] >= 4 * models.VOCABULARY


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "missing.onnx"),
        (["./no/such/folder"], "there is no folder"),
        (["page.html", "-o", "other.html"], "neither a TFLite nor an ONNX"),
        (["m.onnx", "-o", "m.onnx"], "is the model"),
        (["m.onnx", "--prompt=Hi"], "--prompt is for a language model"),
        (["llama", "--precision=int8"], "--precision is for a model's file"),
        (["llama", "--prompt="], "empty"),
        (["llama", "--config=tiny"], "needs float lanes"),
    ],
)
def test_a_failed_command_loses_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    models.write_model(Path("llama"))
    Path("page.html").write_text("the last page")
    files = [Path("page.html"), write_onnx(Path("m.onnx"))]
    before = [path.read_bytes() for path in files]
    ran = cli("explain", "--device=model", "-o", "page.html", *arguments)
    assert ran.status == 1 and message in ran.err
    assert [path.read_bytes() for path in files] == before and not Path("other.html").exists()
