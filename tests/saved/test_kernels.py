"""Saving a kernel, from Python or from the IR's text, and running it."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.saved.samples import DENSE, KERNEL, W, X, Y
from tilemac.saved import kernels
from tilemac_spec.config import PRESETS

PAGE = (Path(__file__).parents[2] / "docs" / "programs.md").read_text()
SOURCE, USE = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
ARRAYS = ["--arg=a=100x130xi8", "--arg=b=130x70xi8", "--arg=c=100x70xi32"]


def run_dense(program):
    y = np.full((9, 6), -1, np.int8)
    program(X, w=W, y=y)
    return y


def test_the_pages_file_runs_on_three_sizes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernels.py").write_text(SOURCE)
    command = re.search(r"```sh\ntilemac (.*?)```", PAGE, re.DOTALL)[1].replace("\\\n", "")
    assert cli(*shlex.split(command)).status == 0
    Path("kernels.py").unlink()
    exec(USE, {})


@pytest.mark.parametrize("name", ["tiny", "default", "large"])
def test_version_1_still_runs(devices, name):
    program = tm.load_program(KERNEL, device=devices[name])
    assert program.precompiled == (name == "tiny")
    with devices[name].profile() as profile:
        assert np.array_equal(run_dense(program), Y)
    assert profile.macs == 8 * 20 * 6
    assert [port.name for port in (*program.inputs, *program.outputs)] == ["x", "w", "y", "y"]


@pytest.mark.parametrize("name", ["tiny", "default"])
def test_on_the_rtl(name):
    with tm.open("sim", config=name) as device:
        assert np.array_equal(run_dense(tm.load_program(KERNEL, device=device)), Y)


def test_matching_commands_need_no_compiler(compile, devices, monkeypatch):
    Path("dense.tir").write_text(DENSE)
    path = compile("dense.tir", "--config=large", "--config=tiny,rows=8")
    first = path.read_bytes()
    assert compile("dense.tir", "--config=large", "--config=tiny,rows=8").read_bytes() == first
    monkeypatch.delattr(kernels, "lower")
    monkeypatch.delattr(kernels, "parse_kernel")
    assert np.array_equal(run_dense(tm.load_program(path, device=devices["large"])), Y)


def test_a_file_shows_its_ir_and_the_commands_that_were_dumped(compile, cli):
    Path("dense.tir").write_text(DENSE)
    path = compile("dense.tir", "--config=tiny,rows=8", "--dump=passes")
    [dumped] = Path("passes").glob("*/4-tokens.s")
    shown = cli("disasm", path, "--config=tiny,rows=8").out
    assert "slot=w" in shown and tm.assemble(shown) == tm.assemble(dumped.read_text())
    assert "only for tiny,rows=8" in cli("disasm", path, "--config=tiny").err
    first = path.read_bytes()
    assert cli("disasm", path, "-o", "again.tir").status == 0
    assert compile("again.tir", "--config=tiny,rows=8").read_bytes() == first


def test_an_array_that_is_input_and_output_is_read_as_it_was(compile, devices):
    Path("k.tir").write_text(
        ".buffer a 2x4xi8\n.buffer b 2x4xi8\n%top = load a[0, 1x4xi8]\nstore b[4, 1x4xi8], %top\n"
        "%bottom = load a[4, 1x4xi8]\nstore b[0, 1x4xi8], %bottom"
    )
    a = np.arange(8, dtype=np.int8).reshape(2, 4)
    tm.load_program(compile("k.tir"), device=devices["tiny"])(a, a)
    assert a.ravel().tolist() == [4, 5, 6, 7, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((X, W), TypeError, r"takes \(x, w, y\): missing a required argument: 'y'"),
        ((X, W, Y), TypeError, "y must be int8, not int64"),
        ((X.T, W, Y), ValueError, r"compiled for x of shape \(8, 20\), not \(20, 8\)"),
        ((X, W, np.broadcast_to(W[0], (9, 6))), TypeError, "must be a writable"),
    ],
)
def test_a_wrong_call(devices, arguments, kind, message):
    with pytest.raises(kind, match=message):
        tm.load_program(KERNEL, device=devices["tiny"])(*arguments)


SOFTMAX = """
import tilemac as tm
import tilemac.language as tl

@tm.jit
def softmax_of_columns(x, y):
    rows = tl.load(x, (0, 4 * tl.program_id(0)), (16, 4), other=float("-inf")).T
    powers = tl.exp(rows - tl.max(rows, 1, keep_dims=True))
    tl.store(y, (4 * tl.program_id(0), 0), powers / tl.sum(powers, 1, keep_dims=True))
"""


def test_a_kernel_on_float32(compile, cli, devices):
    Path("softmax.py").write_text(SOFTMAX)
    np.save("x.npy", x := np.random.default_rng(0).normal(size=(13, 10)).astype(np.float32))
    source = ["softmax.py", "--arg=x=x.npy", "--arg=y=10x13xfloat32", "--grid=3"]
    path = compile(*source, "--config=transformer")
    for config in {}, {"lanes": 2, "transpose": False}:
        with tm.open("model", config=replace(PRESETS["transformer"], **config)) as device:
            program = tm.load_program(path, device=device)
            program(x, y := np.zeros((10, 13), np.float32))
        assert program.precompiled == (not config)
        np.testing.assert_allclose(y, (np.exp(x) / np.exp(x).sum(0)).T, rtol=2e-6)
    with pytest.raises(tm.CompileError, match=r"cannot run on this device.*float_lanes=True"):
        tm.load_program(path, device=devices["default"])
    error = cli("compile", *source, "--config=default", "-o", "other.tmc").err
    assert "float_lanes=True" in error and "tl.max(rows" in error


def test_blocks_too_large_for_the_device_at_hand(compile, cli, devices):
    Path("kernels.py").write_text(SOURCE)
    large = ["kernels.py", *ARRAYS, "--arg=BM=64", "--arg=BN=64", "--arg=BK=128", "--grid=2,2"]
    with pytest.raises(tm.CompileError, match=r"out.tmc cannot run on this device: .*not fit"):
        tm.load_program(compile(*large), device=devices["tiny"])
    saved = Path("out.tmc").read_bytes()
    error = cli("compile", *large, "--config=tiny", "-o", "out.tmc").err
    assert "tl.load(a" in error and "would fit with BM=" in error
    assert Path("out.tmc").read_bytes() == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kernels.py:gemm"], "the file's kernels are: matmul"),
        (["missing.py:matmul"], "missing.py is not a file"),
        (["kernels.py", *ARRAYS], "needs its grid"),
        (["kernels.py", *ARRAYS, "--grid=2,2"], "store to different elements"),
        (["kernels.py", *ARRAYS, "--grid=M//BM"], "name 'M' is not defined"),
        (["kernels.py", *ARRAYS[:2], "--grid=1"], "missing a required argument: 'c'"),
        (["kernels.py", "--arg=a=4x4", "--grid=1"], "as in 4x4xint8"),
        (["kernels.py", "--arg=a=4x4xf64", "--grid=1"], "a dtype is one of"),
        (["kernels.py", "--arg=d=1", "--grid=1"], "no parameter 'd'"),
        (["kernels.py", "--arg=a"], "NAME=VALUE"),
        (["kernels.py", "--dump=passes"], "needs --config"),
        (["bare.tir"], "must declare its arrays"),
    ],
)
def test_a_mistake_in_compiling_writes_nothing(compile, cli, arguments, message):
    Path("kernels.py").write_text(SOURCE)
    Path("bare.tir").write_text("%a = fill 1x1xi8, 0")
    ran = cli("compile", *arguments, "-o", "out.tmc")
    assert ran.status == 1 and message in ran.err
    assert sorted(path.name for path in Path().iterdir()) == ["bare.tir", "kernels.py"]
