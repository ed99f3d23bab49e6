"""Describes the public interface as data. `interface.json` is what commit 1d78bfc gave:

    python -m tests.released.interface > tests/released/interface.json

tests/test_api.py checks that all of that still holds.
"""

import abc
import contextlib
import dataclasses
import inspect
import json
import os
import pkgutil
import shutil
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import typer

import tilemac as tm
import tilemac.language as tl
from tests.released.write import SOURCES, command, source, tune
from tilemac.cli import app
from tilemac.tools import pytest_plugin
from tilemac_hw import hls

#: What the docs and board files import, but for the compiler's and the tour's private modules.
IMPORTS = {
    "tilemac": " ".join(tm.__all__) + " __version__",
    "tilemac.language": " ".join(tl.__all__),
    "tilemac.onnx_backend": "Backend prepare run_model run_node is_compatible supports_device",
    "tilemac_hw.hls": " ".join(hls.__all__),
    "tilemac_hw.boards": "Board",
    "tilemac_sim.cocotb.bench": "Bench Bench.reset",
    "tilemac_sim.cocotb.launch": "run_bench",
    "tilemac.driver": "Driver",
    "tilemac.transport": "connect",
    "tilemac_spec.commands": "Load Matmul Scratchpad Store Unit",
    "tilemac_spec.config": "Config PRESETS",
    "tilemac_spec.encoding": "encode decode_all",
    "tilemac_spec.faults": "Cause",
    "tilemac_fw": "build",
}
#: Users get these from a function, so how they are made is private.
NOT_CALLED = {"Device", "DeviceArray", "Network", "Block", "Driver", "HlsError", "Backend"}

OPERATORS = "add sub mul and or".split()  # noqa: SIM905
#: The documented members of each of `examples()`. A star is every one without an underscore.
MEMBERS = {
    "Device": "* __enter__",
    "DeviceArray": "* __matmul__ __rmatmul__ __array__",
    "DeviceGroup": "* __enter__",
    "Stream": "* __enter__",
    "Event": "*",
    "Profile": "*",
    "Explanation": "html save",
    "Network": "*",
    "Port": "name shape dtype",
    "Placement": "name op where",
    "saved kernel": "inputs outputs precompiled __call__",
    "saved model": "inputs outputs precompiled placement run",
    "quantised weights": "shape dtype nbytes bits group scales __array__",
    "sparse weights": "shape dtype nbytes __array__",
    "DeviceFault": "cause command address",
    "kernel": "__getitem__",
    "autotuned kernel": "__getitem__ best_config trials",
    "Trial": "config cycles",
    "Block": "shape dtype to T __getitem__ __array__ __neg__ __abs__ __invert__ __lshift__ "
    "__rshift__ __floordiv__ __mod__ __lt__ __le__ __gt__ __ge__ "
    + " ".join(f"__{side}{name}__" for name in OPERATORS for side in ("", "r")),
    "hls function": "__call__ with_directives compile",
    "hls design": "ii latency multipliers report verilog component",
    "hls type": "min max from_raw __call__",
    "hls fixed-point value": "raw",
    "HlsError": "file line reason",
}

#: Options that no signature shows.
ACCEPTED = [
    *(
        f"fingerprint(hls.Int(8, rounding={mode!r}))"
        for mode in ("trn", "trn_zero", "rnd", "rnd_min_inf", "rnd_inf", "rnd_zero", "rnd_conv")
    ),
    *(
        f"hls.Int(4, overflow={mode!r})(-11)"
        for mode in ("wrap", "wrap_sm", "sat", "sat_sym", "sat_zero")
    ),
    "leaky.with_directives(ii='min', pipeline={}, unroll={}, partition={})(40)",
    "leaky.with_directives(multipliers=2, clock_mhz=150, name='other')(40)",
    *(
        f"tm.matmul([[1.5]], [[2.0]], precision={p!r}, device=device)[0, 0]"
        for p in ("int8", "float32")
    ),
    *(f"group.matmul([[3]], [[2]], split={split!r})[0, 0]" for split in ("rows", "columns", "k")),
    *(f"tm.conv2d(image, image, padding={p!r}, device=device).size" for p in ("same", "valid")),
]

#: test_files.py has the reports of `build`, `hls`, `replay` and `sweep`.
REPORTS = [
    "demo --device=model",
    "matmul x.npy x.npy -o y.npy --device=model",
    "run onnx_float.onnx image.npy --check --device=model",
    "bench 8x8x8 --device=model",
    "profile script.py --device=sim --config=tiny",
    "compile dense.tir -o dense.tmc --config=tiny",
    "asm gemm.s",
    "info --device=model",
    "verilog --config=tiny -o rtl",
    "boards",
    "flash script.py --board=ulx3s-85f",
    "serve --board=ulx3s-85f",
    "doctor",
    "tools install",
    "cache warm --device=model",
    "cache list",
    "cache prune --days=0",
]


def describe(value, called=True):
    """A class's bases if it is an error, and the parameters of whatever users call."""
    facts = {}
    if inspect.isclass(value) and issubclass(value, Exception):
        facts["bases"] = [base.__name__ for base in value.__mro__]
    elif called and (inspect.isroutine(value) or type(value) in (type, abc.ABCMeta)):
        facts["parameters"] = [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(value).parameters.values()
        ]
    return facts


def imports():
    return {
        f"{module}:{name}": describe(resolve(module, name), name not in NOT_CALLED)
        for module, names in IMPORTS.items()
        for name in names.split()
    }


def resolve(module, name):
    """As `from module import name`, which may give a module."""
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except AttributeError:
        return pkgutil.resolve_name(f"{module}.{name}")


def examples(device):
    """One object of each kind that the interface hands out."""
    with device.profile() as profile:
        tuned = tune(device)
    blocks = []
    with mock.patch.dict(os.environ, TILEMAC_INTERPRET="1"):
        tm.jit(lambda x: blocks.append(tl.load(x, (0, 0), (1, 1))))[1](np.ones((1, 1), np.int8))
    try:
        hls.function(_refused).compile()
    except hls.HlsError as error:
        refusal = error
    programs = SOURCES.with_name("programs-v1")
    network = tm.load_model(SOURCES / "tflite_int8.tflite", device=device)
    return {
        "Device": device,
        "DeviceArray": device.asarray([1]),
        "DeviceGroup": tm.DeviceGroup([device]),
        "Stream": device.stream(),
        "Event": device.stream().record(),
        "Profile": profile,
        "Explanation": pkgutil.resolve_name("tilemac.tools.explain:Explanation")("", ""),
        "Network": network,
        "Port": network.inputs[0],
        "Placement": network.placement[0],
        "saved kernel": tm.load_program(programs / "kernel.tmc", device=device),
        "saved model": tm.load_program(programs / "tflite_int8.tmc", device=device),
        "quantised weights": tm.quantize([[1.0], [2.0]]),
        "sparse weights": tm.sparsify([[1], [0], [0], [2]]),
        "DeviceFault": tm.DeviceFault(""),
        "kernel": source("dense"),
        "autotuned kernel": tuned,
        "Trial": tuned.trials[0],
        "Block": blocks[0],
        "hls function": source("leaky"),
        "hls design": source("leaky").compile(),
        "hls type": hls.Int(8),
        "hls fixed-point value": hls.Fixed(8, 4)(1),
        "HlsError": refusal,
    }


def _refused(x: hls.Int(8)) -> hls.Int(8):
    while x:
        x -= 1
    return x


def members():
    found = {}
    with tm.open("model") as device:
        for kind, example in examples(device).items():
            names = MEMBERS[kind].split()
            if names[0] == "*":
                names[:1] = [name for name in dir(example) if not name.startswith("_")]
            for name in names:
                # A block's properties work only inside its kernel.
                member = getattr(tl.Block if (kind, name) == ("Block", "T") else example, name)
                found[f"{kind}.{name}"] = describe(member, not name.startswith("_"))
    return found


def fingerprint(rounded):
    """A number that differs for each way of rounding."""
    return sum(rounded(x) * 10**n for n, x in enumerate([0.5, 1.5, -0.5, -1.5, 0.75, -0.25]))


def values():
    """What must stay equal, though dicts may gain keys."""
    with tm.open("model") as device, tm.DeviceGroup([device]) as group:
        names = globals() | locals() | {"leaky": source("leaky"), "image": np.ones((2,) * 4, "i1")}
        found = {text: float(eval(text, names)) for text in ACCEPTED}
    for preset in "tiny", "default", "large":
        with tm.open("model", config=preset) as device:
            found[preset] = dataclasses.asdict(device.config)
    parser = mock.Mock()
    pytest_plugin.pytest_addoption(parser)
    found["pytest options"] = {
        call.args[0]: [call.kwargs.get("default"), call.kwargs.get("action")]
        for call in parser.getgroup.return_value.addoption.call_args_list
    }
    found["fixtures"] = {name: True for name in vars(pytest_plugin) if name.startswith("tilemac_")}
    project = tomllib.loads((Path(tm.__file__).parents[2] / "pyproject.toml").read_text())[
        "project"
    ]
    groups = project["entry-points"] | {
        key: project[key] for key in ("scripts", "optional-dependencies")
    }
    return found | {name: dict.fromkeys(group, True) for name, group in groups.items()}


def commands(group=None, path="tilemac"):
    """Each command's arguments by position, and its options by every spelling."""
    group, parameters = group or typer.main.get_command(app), {}
    arguments = [p for p in group.params if p.param_type_name == "argument"]
    for p in group.params:
        facts = {"required": p.required, "default": None if p.default is None else str(p.default)}
        facts |= {"repeats": p.multiple or p.nargs == -1, "flag": getattr(p, "is_flag", False)}
        names = [f"argument {arguments.index(p) + 1}"] if p in arguments else p.opts
        parameters |= dict.fromkeys([*names, *p.secondary_opts], facts)
    found = {path: parameters}
    for name, child in getattr(group, "commands", {}).items():
        found |= commands(child, f"{path} {name}")
    return found


def keys(value, path=""):
    """The path of each key in some JSON."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{path}[]")}
    items = value.items() if isinstance(value, dict) else ()
    return {
        key for name, item in items for key in {f"{path}.{name}", *keys(item, f"{path}.{name}")}
    }


def reports():
    """The keys of `--json`, and of the dicts that the Python interface gives."""
    with tm.open("model", units=[source("leaky")]) as device:
        found = {"Device.info()": sorted(keys(device.info()))}
    with tm.open("sim", config="tiny") as device, device.profile() as profile:
        device.matmul([[1]], [[1]])
    found["Profile.counters"] = sorted(profile.counters)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
        np.save(Path(folder, "x.npy"), np.ones((2, 2), np.int8))
        np.save(Path(folder, "image.npy"), np.ones((1, 4, 6, 6), np.float32))
        Path(folder, "script.py").write_text("import tilemac\ntilemac.matmul([[1]], [[1]])")
        # Nothing here may touch a board, the network or the real cache's entries.
        for name in "find_programmer", "program", "await_port", "sdram_test", "self_test":
            stack.enter_context(mock.patch(f"tilemac.tools.flash.{name}", return_value=""))
        stack.enter_context(mock.patch("tilemac.tools.flash.device_uri", return_value="serial:x"))
        for name in "simulation.Simulation", "simulation.library", "terminal.Terminal.serve":
            stack.enter_context(mock.patch(f"tilemac_sim.board.{name}"))
        stack.enter_context(mock.patch("signal.signal"))
        stack.enter_context(mock.patch("tilemac_build.install.install", return_value=False))
        stack.enter_context(mock.patch("tilemac.transport.serial.line.usb_ports", list))
        for line in REPORTS:
            if line == "cache list":
                cache = shutil.copytree(SOURCES.with_name("files-v1") / "cache", Path(folder, "c"))
                stack.enter_context(mock.patch.dict(os.environ, TILEMAC_CACHE=str(cache)))
            found[line] = sorted(keys(json.loads(command(*line.split(), "--json", cwd=folder))))
    return found


if __name__ == "__main__":
    parts = imports, members, values, commands, reports
    print(json.dumps({part.__name__: part() for part in parts}, indent=1))
