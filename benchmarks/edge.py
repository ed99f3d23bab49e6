"""`make bench-edge`: TFLite models on the RTL, beside Vela's estimates for an Ethos-U65-256.

It rewrites the table in docs/models.md. A public model that is not in ../shared is left out.
"""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilemac as tm
from tests.frontends.tflite.builder import litert

from .mobilenets import network
from .run import markdown, write_section

ROOT = Path(__file__).parents[1]
PAGE, SHARED = ROOT / "docs" / "models.md", ROOT.parent / "shared"

PUBLIC = {
    "MobileNetV2 0.35, 160 x 160": "models/mobilenet_v2_int8.tflite",
    "Visual wake words": "models/wake_words_int8.tflite",
    "DS-CNN keyword spotter": "mlperf-tiny/keywords/model.tflite",
    "ResNet for CIFAR-10": "mlperf-tiny/cifar10/model.tflite",
    "Anomaly detector": "models/anomaly_int8.tflite",
}
GENERATED = [
    ("MobileNetV1", 0.25, 224),
    ("MobileNetV1", 0.5, 128),
    ("MobileNetV1", 1.0, 96),
    ("MobileNetV2", 0.5, 96),
    ("MobileNetV2", 1.0, 128),
    ("MnasNet", 0.5, 128),
]
#: Everything is in SRAM, which is the system that suits the Ethos-U best.
_VELA = (
    "--accelerator-config ethos-u65-256 --config Arm/vela.ini --system-config Ethos_U65_High_End "
    "--memory-mode Sram_Only --optimise Performance"
)
_HEADINGS = "Model", "MACs", "Cycles", "Utilisation", "Bytes moved", "Vela's estimate", "Ratio"


def vela_estimate(python: str, model: Path) -> int:
    """The cycles that Arm's compiler expects."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "ethosu.vela", model, "--output-dir", folder, *_VELA.split()]
        said = subprocess.run(command, check=True, capture_output=True, text=True, timeout=1200)
        if "CPU operators = 0 " not in said.stdout:
            raise AssertionError(f"Vela leaves part of {model.name} to a CPU:\n{said.stdout}")
        [summary] = Path(folder).glob("*_summary_*.csv")
        [figures] = csv.DictReader(summary.read_text(encoding="utf-8").splitlines())
    return round(float(figures["cycles_total"]))


def measure(device: tm.Device, model: Path, python: str) -> list[str]:
    """One model's figures. A wrong byte or a step on the host is an error, not a figure."""
    net, rng = tm.load_model(model, device=device), np.random.default_rng(0)
    inputs = {it.name: rng.integers(0, 256, it.shape).astype(it.dtype) for it in net.inputs}
    with device.profile() as profile:
        outputs = net.run(inputs)
    np.testing.assert_equal(outputs, litert(model.read_bytes(), inputs))
    if on_host := [step.op for step in net.placement if step.where == "host"]:
        raise AssertionError(f"{model.name} ran {on_host} on the host")
    assert profile.cycles is not None
    theirs, moved = vela_estimate(python, model), profile.bytes_read + profile.bytes_written
    ours = f"{profile.macs:,}", f"{profile.cycles:,}", f"{profile.utilization:.1%}", f"{moved:,}"
    return [*ours, f"{theirs:,}", f"{profile.cycles / theirs:.2f}"]


def main(vela_python: str) -> None:
    """Nothing is written until everything has been measured."""
    models = {name: SHARED / path for name, path in PUBLIC.items() if (SHARED / path).exists()}
    rows = []
    with tempfile.TemporaryDirectory() as folder, tm.open("sim") as device:
        for number, (family, width, side) in enumerate(GENERATED):
            (path := Path(folder, f"{number}.tflite")).write_bytes(network(family, width, side))
            models[f"{family} {width}, {side} x {side}, generated"] = path
        for name, path in models.items():
            rows.append([name, *measure(device, path, vela_python)])
            print(*rows[-1], sep="  ", flush=True)
    write_section(PAGE, "edge", markdown(_HEADINGS, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
