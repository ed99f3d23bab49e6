"""The ONNX examples, on small models of the same layout, so that nothing is downloaded."""

import sys

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from benchmarks import onnx_models
from examples import onnx_minilm, onnx_resnet

from .graphs import Graph, floats


@pytest.fixture
def run(monkeypatch, capsys):
    def main(example, *arguments):
        monkeypatch.setenv("TILEMAC_DEVICE", "model")
        monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
        example.main()
        return capsys.readouterr().out

    return main


@pytest.fixture
def small_resnet(rng, tmp_path):
    """A folder with weights for one block of each kind."""
    weights = {"fc.weight": floats(rng, 10, 4), "fc.bias": floats(rng, 10)}
    layers = [("conv1", "bn1", 3, 7), ("layer2.0.downsample.0", "layer2.0.downsample.1", 4, 1)]
    layers += [(f"layer1.0.conv{n}", f"layer1.0.bn{n}", 4, 3) for n in (1, 2)]
    layers += [(f"layer2.0.conv{n}", f"layer2.0.bn{n}", 4, 3 if n == 2 else 1) for n in (1, 2, 3)]
    for conv, norm, inputs, taps in layers:
        weights[f"{conv}.weight"] = floats(rng, 4, inputs, taps, taps, scale=0.3)
        for part in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{part}"] = np.float32(rng.uniform(0.5, 1, 4))
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def test_resnet(small_resnet, run, cli):
    saved = small_resnet / "saved"
    printed = run(onnx_resnet, small_resnet, "--save", saved)
    assert "On the host: QuantizeLinear Transpose DequantizeLinear\n" in printed

    (model,) = saved.glob("*.onnx")
    checked = cli("run", model, saved / "image.npy", "--check", "--device", "model")
    assert checked.status == 0 and "onnxruntime" in checked.out


def test_the_benchmark_measures_a_resnet(small_resnet):
    figures = onnx_models.resnet(onnx_resnet.quantised(small_resnet, small_resnet))
    macs, cycles = (int(figures[name].replace(",", "")) for name in ("MACs", "Cycles"))
    assert figures["Utilisation"] == f"{macs / cycles / 256:.1%}"
    assert figures["Largest difference in the others, in steps"] in ("0", "1")


def test_minilm(rng, run, tmp_path):
    letters = {chr(code): code for code in range(128)}
    Tokenizer(models.BPE(letters, [])).save(str(tmp_path / "tokenizer.json"))
    graph, names = Graph(), ("input_ids", "attention_mask", "token_type_ids")
    for name in names:
        graph.input(np.int64([[0]]), ["batch", "tokens"])
        graph.inputs[-1].name = name
    graph.MatMul(graph.Gather(floats(rng, 128, 8), "input_ids"), floats(rng, 8, 8))
    graph.nodes[-1].output[0] = "last_hidden_state"
    onnx.save(graph.model(), tmp_path / "small.onnx")
    assert run(onnx_minilm, tmp_path, "--file", "small.onnx").count(" 1.0000000 ") == 3
