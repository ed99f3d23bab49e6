"""Writes the samples of stored formats, with the results that they give.

    python -m tests.released.write current tests/released/programs-v2

A sample that has been released is never written again: a new version gets a new folder. Commit
1d78bfc, with this folder copied in, ran `models` for `sources`, `programs` for `programs-v1` and
`files` for `files-v1`.
"""

import contextlib
import dataclasses
import io
import json
import os
import pickle
import runpy
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

import tilemac as tm
from tilemac.cli import main
from tilemac.tools.config_text import parse_config
from tilemac.tools.recording import Recorder

SOURCES = Path(__file__).with_name("sources")
BOTH = ["--config=default", "--config=tiny"]
DENSE = "x=11x20xi8 w=20x6xi8 bias=6xi32 y=11x6xi8 BM=4"
MIXED = "x=6x10xi8 table=256xu8 looked_up=6x10xu8 turned=10x6xi16 peaks=10xi32"


def kernel(name, arguments, grid):
    return [f"kernels.py:{name}", f"--grid={grid}", *(f"--arg={a}" for a in arguments.split())]


#: The arguments of `tilemac compile` for each sample.
PROGRAMS = {
    "kernel": [*kernel("dense", DENSE, 3), *BOTH],
    "kernel_portable": kernel("dense", DENSE, 3),
    "kernel_mixed": [*kernel("mixed", MIXED, 1), "--config=tiny,rows=8,contexts=2"],
    "kernel_tuned": [
        *kernel("matmul", "a=40x130xi8 b=130x12xi8 c=40x12xi32", "cdiv(40, BM)"),
        *BOTH,
    ],
    "kernel_unit": kernel("activate", "x=5x7xi16 y=5x7xi8", 1),
    "ir_dense": ["dense.tir", "--config=large"],
    "ir_window": ["window.tir", *BOTH],
    "ir_formats": ["formats.tir", "--config=tiny,bf16=1,int4=1"],
    "tflite_int8": ["tflite_int8.tflite", *BOTH],
    "tflite_int8_portable": ["tflite_int8.tflite"],
    "tflite_uint8": ["tflite_uint8.tflite", *BOTH],
    "tflite_host": ["tflite_host.tflite", *BOTH],
    "onnx_int8": ["onnx_int8.onnx", *BOTH],
    "onnx_int8_portable": ["onnx_int8.onnx"],
    "onnx_float": ["onnx_float.onnx", "--config=default"],
    "onnx_dynamic": ["onnx_dynamic.onnx"],
}


def command(*arguments, cwd=SOURCES):
    """What `tilemac` prints."""
    with contextlib.chdir(cwd), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(list(map(str, arguments)))
        except SystemExit as ended:
            assert not ended.code, arguments
    return printed.getvalue()


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.removesuffix("_portable").encode()))


def source(name):
    """A kernel or a custom unit of sources/kernels.py."""
    return runpy.run_path(str(SOURCES / "kernels.py"))[name]


def open_for(name, config, uri="model"):
    """A device that can run the sample."""
    return tm.open(uri, config=config, units=[source("leaky")] if "unit" in name else [])


def random_input(rng, port):
    shape = [size if isinstance(size, int) else 2 for size in port.shape]
    if port.dtype.kind == "f":
        return rng.normal(0, 2, shape).astype(port.dtype)
    if port.dtype == np.uint16:  # The bits of bfloat16.
        return (rng.normal(0, 2, shape).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    limits = np.iinfo(port.dtype)
    return rng.integers(max(limits.min, -3000), min(limits.max, 3000), shape).astype(port.dtype)


def run(program, inputs):
    """The outputs of a kernel or a model, by name."""
    if not callable(program):
        return program.run(inputs)
    arrays = {name: array.copy() for name, array in inputs.items()}
    program(**arrays)
    return {port.name: arrays[port.name] for port in program.outputs}


def describe(program):
    """What a loaded program says of itself, as JSON would give it back."""
    facts = {
        side: [[port.name, port.shape, port.dtype.name] for port in getattr(program, side)]
        for side in ("inputs", "outputs")
    }
    facts["placement"] = [[s.name, s.op, s.where] for s in getattr(program, "placement", ())]
    return json.loads(json.dumps(facts))


def save_arrays(path, inputs, outputs):
    arrays = {f"in {name}": array for name, array in inputs.items()}
    np.savez_compressed(path, **arrays, **{f"out {name}": array for name, array in outputs.items()})


def load_arrays(path):
    """The inputs and the outputs that `save_arrays` was given."""
    with np.load(path) as file:
        return [
            {key.removeprefix(side): file[key] for key in file if key.startswith(side)}
            for side in ("in ", "out ")
        ]


def save_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def models(folder):
    """The models that `programs` compiles."""
    from tests.released.models import MODELS

    for name, make in MODELS.items():
        (folder / name).write_bytes(make(seeded(name)))


def programs(folder):
    """NAME.tmc, its inputs and outputs in NAME.npz, and in NAME.json its runs on some Configs."""
    for name, arguments in PROGRAMS.items():
        path = folder / f"{name}.tmc"
        command("compile", *arguments, "-o", path)
        named = [a.removeprefix("--config=") for a in arguments if a.startswith("--config=")]
        others = ["default,bf16=1,int4=1"] if "formats" in name else ["default", "tiny,cols=8"]
        runs, first = {}, None
        for config in dict.fromkeys(named + others):
            with open_for(name, parse_config(config)) as device:
                program, rng = tm.load_program(path, device=device), seeded(name)
                inputs = {port.name: random_input(rng, port) for port in program.inputs}
                with device.profile() as profile:
                    outputs = run(program, inputs)
                first = first or outputs
                for key, values in outputs.items():
                    np.testing.assert_allclose(values, first[key], rtol=1e-5, atol=1e-6)
                    assert len(np.unique(values)) > 2, f"{name} gives too little in {key}"
                runs[config] = {
                    "config": dataclasses.asdict(device.config) | {"units": []},
                    "precompiled": program.precompiled,
                    "macs": profile.macs,
                    "estimated_cycles": profile.estimated_cycles,
                }
                facts = describe(program)
        save_arrays(path.with_suffix(".npz"), inputs, first)
        save_json(path.with_suffix(".json"), facts | {"runs": runs})


def schema_table():
    """The stored names of a saved program's fields, and the values of its enums."""
    from tilemac.saved.schema import ENUMS, RECORDS

    table = {kind: [member.value for member in members] for kind, members in ENUMS.items()}
    return table | {kind: list(record.attributes) for kind, record in RECORDS.items()}


def current(folder):
    """The formats that have changed since version 1."""
    programs(folder)
    save_json(folder / "schema.json", schema_table())
    _weights(folder)


def files(folder):
    """Every other format."""
    for write in (_commands, _recordings, _weights, _sweep, _reports, _tuning):
        write(folder)


def _commands(folder):
    command("asm", "gemm.s", "-o", folder / "gemm.bin")
    rng = seeded("gemm")
    a, b = (rng.integers(-128, 128, shape, np.int8) for shape in [(6, 8), (8, 4)])
    with tm.open("model", config="tiny") as device:
        device.execute(SOURCES / "gemm.s", a=a, b=b, c=(c := np.zeros((6, 4), np.int32)))
    save_arrays(folder / "gemm.npz", {"a": a, "b": b}, {"c": c})
    # A compiler's own output has every kind of command, and all that the printer writes.
    with tempfile.TemporaryDirectory() as scratch:
        options = "--config=tiny", f"--dump={scratch}", "-o", Path(scratch, "out.tmc")
        command("compile", "tflite_host.tflite", *options)
        dump = min(Path(scratch).glob("*/"))
        shutil.copy(dump / "4-tokens.s", folder / "network.s")
        shutil.copy(dump / "0-kernel.tir", folder / "network.tir")
    command("asm", folder / "network.s", "-o", folder / "network.bin")


def _recordings(folder):
    a = seeded("recording").integers(-128, 128, (9, 9), np.int8)
    recorder = Recorder("model?memory=1MiB", "tiny")
    with recorder.device as device, device.context("8KiB") as context:
        for where in device, context:
            where.matmul(a, a)
        network = tm.load_model(SOURCES / "tflite_int8.tflite", device=device)
        network.run({port.name: random_input(seeded("image"), port) for port in network.inputs})
    recorder.recording.save(folder / "recording.zip")

    leaky = source("leaky")
    with tm.open("model", units=[leaky]) as device:
        config = device.config
    recorder = Recorder("model?memory=1MiB", config)
    with recorder.device as device:
        device.matmul(a, a >> 5, unit=leaky)
    recorder.recording.save(folder / "recording_unit.zip")
    for name, options in ("recording", []), ("recording_unit", ["--unit=kernels.py:leaky"]):
        outcome = command("replay", folder / f"{name}.zip", "--json", *options)
        (folder / f"{name}.json").write_text(outcome)


def _weights(folder):
    rng = seeded("weights")
    real, whole = rng.normal(size=(21, 6)), rng.integers(-128, 128, (2, 21, 6))
    packed = {
        "int4": tm.quantize(real, group=8),
        "int8": tm.quantize(real, bits=8, group=None),
        "sparse_int8": tm.sparsify(whole[0].astype(np.int8), prune=True),
        "sparse_uint8_stack": tm.sparsify(whole.astype(np.uint8), prune=True),
        "sparse_float32": tm.sparsify(real.astype(np.float32), prune=True),
    }
    a = rng.integers(-128, 128, (3, 21), np.int8)
    with tm.open("model", config=parse_config("tiny,int4=1,sparse=1")) as device:
        for name, weights in packed.items():
            (folder / f"weights_{name}.pickle").write_bytes(pickle.dumps(weights, protocol=4))
            facts = {
                key: getattr(weights, key)
                for key in ("nbytes", "bits", "group", "scales")
                if hasattr(weights, key)
            }
            results = {"values": np.asarray(weights), "product": device.matmul(a, weights)}
            save_arrays(folder / f"weights_{name}.npz", {"a": a}, facts | results)


def _sweep(folder):
    from tilemac.tools.sweep.figures import code_digest

    options = "-o", "sweep", "--workers=1", "--json"
    result = json.loads(command("sweep", SOURCES / "space.toml", *options, cwd=folder))
    save_json(folder / "sweep.json", {"code_digest": code_digest(), "result": result})


def _reports(folder):
    with tempfile.TemporaryDirectory() as scratch:
        command("build", "--board=ulx3s-85f", "--bring-up", "-o", scratch)
        shutil.copy(Path(scratch, "report.json"), folder / "fpga_report.json")
        command("hls", "kernels.py:leaky", "-o", scratch)
        shutil.copy(Path(scratch, "report.json"), folder / "hls_report.json")
    board = dataclasses.asdict(runpy.run_path(str(SOURCES / "board.py"))["BOARD"])
    save_json(folder / "board.json", board | {"platform": board["platform"].__name__})


def tune(device):
    """Launch the autotuned kernel, and return it."""
    a, b, c = np.ones((40, 130), np.int8), np.ones((130, 12), np.int8), np.zeros((40, 12), np.int32)
    matmul = source("matmul")
    matmul[lambda arguments: tm.cdiv(40, arguments["BM"])](a, b, c, device=device)
    assert (c == 130).all()
    return matmul


def _tuning(folder):
    with tm.open("model", config="tiny") as device, tempfile.TemporaryDirectory() as scratch:
        os.environ["TILEMAC_CACHE"] = scratch
        tune(device)
        del os.environ["TILEMAC_CACHE"]
        [entry] = Path(scratch).glob("builds/tuning-*")
        shutil.copytree(entry, folder / "cache" / "builds" / entry.name)


if __name__ == "__main__":
    kind, target = sys.argv[1], Path(sys.argv[2]).absolute()
    target.mkdir(exist_ok=True)
    {"models": models, "programs": programs, "current": current, "files": files}[kind](target)
