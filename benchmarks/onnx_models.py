"""Real ONNX models on the RTL: `python -m benchmarks.onnx_models` rewrites docs/onnx.md's tables.

Name `resnets`, `minilm` or `lanes` to measure only those. The models come from Hugging Face.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import tilemac as tm
from examples import onnx_minilm, onnx_resnet
from tilemac.frontends.network import runner_of

from .run import markdown, write_section

PAGE = Path(__file__).parents[1] / "docs" / "onnx.md"

RESNETS = {"ResNet-18": "timm/resnet18.a1_in1k", "ResNet-50": "timm/resnet50.a1_in1k"}
MINILMS = {"float32": "onnx/model.onnx", "dynamic int8": "onnx/model_quantized.onnx"}
_TOKENS = 128
_EDGES = ["QuantizeLinear", "Transpose", "DequantizeLinear"]


def resnet(path: Path) -> dict[str, str]:
    """The figures of one model, by their labels. A wrong result is an error, not a figure."""
    inputs = {"image": onnx_resnet.photograph()}
    theirs = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    with tm.open("sim") as device:
        start = time.process_time()
        network = tm.load_model(path, device=device)
        # The batch is symbolic, so the first run would compile.
        runner_of(network).load(inputs)
        loaded = time.process_time()
        with device.profile() as profile:
            ours = network.run(inputs)["logits"]
        finished = time.process_time()
        on_host = [node.op for node in network.placement if node.where == "host"]
        layers = runner_of(network).check(inputs)
        simulator = device.uri
    if on_host != _EDGES:
        raise AssertionError(f"{path.name} ran {on_host} on the host")
    if wrong := [layer for layer in layers if layer.differing]:
        raise AssertionError(f"{path.name} differs from onnxruntime: {wrong[0]}")
    if ours.argmax() != theirs.argmax():
        raise AssertionError(f"{path.name} gives class {ours.argmax()}, not {theirs.argmax()}")
    steps = [layer.largest for layer in layers if layer.tolerance == 1]
    return {
        "MACs": f"{profile.macs:,}",
        "Cycles": f"{profile.cycles:,}",
        "Utilisation": f"{profile.utilization:.1%}",
        "Bytes read and written": f"{profile.bytes_read + profile.bytes_written:,}",
        "Layers equal to onnxruntime's": f"{steps.count(0)} of {len(steps)}",
        "Largest difference in the others, in steps": f"{max(steps):g}",
        "Top class, which is onnxruntime's": f"{ours.argmax()}",
        "CPU seconds to load and compile": f"{loaded - start:.1f}",
        f"CPU seconds to run on `{simulator}`": f"{finished - loaded:.1f}",
    }


def minilm(file: str) -> dict[str, str]:
    """As `resnet`."""
    path = onnx_minilm.fetch(onnx_minilm.MODEL, file)
    inputs = onnx_minilm.tokenise(onnx_minilm.MODEL)
    with tm.open("sim") as device:
        start = time.process_time()
        _, cosines, profile = onnx_minilm.compare(path, inputs, device)
        seconds, simulator = time.process_time() - start, device.uri
    if not cosines.min() > onnx_minilm.least_cosine(file):
        raise AssertionError(f"{file} differs from onnxruntime: the cosines are {cosines}")
    return {
        "Least cosine similarity to onnxruntime's": f"{cosines.min():.7f}",
        "8-bit MACs, in all passes": f"{profile.macs:,}",
        "Cycles": f"{profile.cycles:,}",
        "Utilisation, by those MACs": f"{profile.utilization:.1%}",
        f"CPU seconds to load and run on `{simulator}`": f"{seconds:.1f}",
    }


def minilm_on_lanes(file: str) -> dict[str, str]:
    """As `minilm`, for one text that fills `_TOKENS`, at int8 precision with float lanes."""
    paths = [onnx_minilm.fetch(onnx_minilm.MODEL, it) for it in (file, MINILMS["float32"])]
    short = onnx_minilm.tokenise(onnx_minilm.MODEL)
    ids = np.resize(short["input_ids"][short["attention_mask"] > 0], (1, _TOKENS))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    with tm.open("sim", config="transformer") as device:
        start = time.process_time()
        network = tm.load_model(paths[0], device=device, precision="int8")
        with device.profile() as profile:
            ours = network.run(inputs)["last_hidden_state"]
        seconds, simulator = time.process_time() - start, device.uri
    own, exact = (onnxruntime.InferenceSession(it).run(None, inputs)[0] for it in paths)
    if not _cosine(ours, own) > (0.995 if paths[0] == paths[1] else 0.98):
        raise AssertionError(f"{file} has a cosine of {_cosine(ours, own)} to onnxruntime")
    return {
        "Submissions": f"{profile.submissions}",
        "MACs": f"{profile.macs:,}",
        "Cycles": f"{profile.cycles:,}",
        "Utilisation": f"{profile.utilization:.1%}",
        "Cosine similarity to onnxruntime on the same file": f"{_cosine(ours, own):.4f}",
        "Cosine similarity to onnxruntime on the float file": f"{_cosine(ours, exact):.4f}",
        "The latter, for onnxruntime's own result": f"{_cosine(own, exact):.4f}",
        f"CPU seconds to load and run on `{simulator}`": f"{seconds:.1f}",
    }


def _cosine(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.vdot(x, y) / np.linalg.norm(x) / np.linalg.norm(y))


def resnets() -> dict[str, dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: resnet(onnx_resnet.quantised(it, folder)) for name, it in RESNETS.items()}


def minilms() -> dict[str, dict[str, str]]:
    return {name: minilm(file) for name, file in MINILMS.items()}


def on_lanes() -> dict[str, dict[str, str]]:
    return {name: minilm_on_lanes(file) for name, file in MINILMS.items()}


def main() -> None:
    """Each table is written once all its models have been measured."""
    tables = {"resnets": resnets, "minilm": minilms, "lanes": on_lanes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=tables)
    only = parser.parse_args().only
    for name in [only] if only else tables:
        columns = tables[name]()
        labels = next(iter(columns.values()))
        rows = ([label, *(column[label] for column in columns.values())] for label in labels)
        print(text := markdown(["", *columns], rows), end="\n\n", flush=True)
        write_section(PAGE, name, text)


if __name__ == "__main__":
    main()
