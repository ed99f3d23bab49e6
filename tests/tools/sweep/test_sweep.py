"""`tilemac sweep` on Dask: in local processes, and on a scheduler and workers on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import tilemac as tm
from tests.tools.fpga.test_build import own_board
from tests.transport.serial import sdram_board
from tilemac.tools.bench.measure import measure
from tilemac.tools.bench.shapes import Shape
from tilemac.tools.config_text import parse_config
from tilemac.tools.sweep import cluster, figures, run
from tilemac.tools.sweep.space import PARAMETERS, File, Product

NO_DRAM = "tang-primer-20k"
# An array of 5 rows cannot share multipliers, and one of 32 x 16 needs more than the part has.
SPACE = """\
workloads = ["32x32x32", { name = "=thin", shape = "1x16x40" }]

[configs]
preset = "ulx3s-85f"
rows = [4, 5, 16, 32]
cols = [8, 16]
"""

#: Loaded by a worker: its third task says so in a file, and then never ends.
STALLING = """\
import pathlib, time
from tilemac.tools.sweep import figures

calls, digest = [], figures.code_digest

def stall():
    calls.append(1)
    if len(calls) == 3:
        pathlib.Path("stalled").touch()
        time.sleep(600)
    return digest()

figures.code_digest = stall
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def dask(tmp_path):
    """Starts a `dask` command on loopback, in an empty folder of its own."""
    with contextlib.ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name).mkdir()
            loopback = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
            process = subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
            stack.callback(process.wait, 60)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def scheduler(dask, tmp_path):
    """Its process and its address."""
    card = tmp_path / "scheduler.json"
    process = dask("scheduler", "scheduler", "--port", 0, "--scheduler-file", card)
    wait_until(lambda: card.exists() and card.read_text().endswith("}"))
    return process, json.loads(card.read_text())["address"]


@pytest.fixture
def sweep(cli, tmp_path):
    (tmp_path / "space.toml").write_text(SPACE)
    return lambda folder, *more: cli(
        "sweep", tmp_path / "space.toml", "-o", tmp_path / folder, *more
    )


@pytest.fixture
def no_cluster(monkeypatch):
    """Tasks run in this process. Gives the list of those that have."""
    done = []

    def results(_, tasks):
        for key, task in tasks.items():
            done.append(task)
            yield key, figures.attempt(figures.code_digest(), *task[:3], *task.subjects)

    monkeypatch.setattr(cluster, "connected", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(cluster, "results", results)
    return done


def test_a_scheduler_that_loses_a_worker_equals_the_local_run(sweep, dask, scheduler, tmp_path):
    _, address = scheduler
    (tmp_path / "stalling.py").write_text(STALLING)
    worker = ["worker", address, "--nthreads", 1, "--no-nanny"]
    doomed = dask("doomed", *worker, "--preload", tmp_path / "stalling.py")

    def kill_one():
        import distributed

        wait_until((tmp_path / "doomed" / "stalled").exists)
        dask("survivor", *worker)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        doomed.kill()

    killer = threading.Thread(target=kill_one)
    killer.start()
    remote = sweep("remote", "--scheduler", address, "--json")
    killer.join()
    assert doomed.wait(60) != 0
    assert remote.status == 0, remote.err
    points = json.loads(remote.out)["points"]
    assert [bool(p["error"]) for p in points] == [p["rows"] == 5 for p in points]
    assert len(points) == 16

    assert sweep("local", "--workers", 1).status == 0
    for name in ("results.csv", "pareto.svg"):
        assert (tmp_path / "remote" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_a_scheduler_with_no_worker_and_one_that_dies(sweep, scheduler, tmp_path, monkeypatch):
    process, address = scheduler
    with monkeypatch.context() as impatient:
        impatient.setattr(cluster, "NO_WORKER_SECONDS", 1)
        assert f"`dask worker {address}`" in sweep("out", "--scheduler", address).err

    waiting = cluster._next_to_end
    monkeypatch.setattr(cluster, "_next_to_end", lambda *given: process.kill() or waiting(*given))
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    lost = sweep("out", "--scheduler", address)
    assert lost.status == 1
    assert "the scheduler went away" in lost.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == [run.JOURNAL]


def test_an_address_with_no_scheduler(sweep, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"no Dask scheduler answers at '{address}'" in sweep("o", "--scheduler", address).err


def test_the_best_that_fits_and_the_failures(sweep, no_cluster):
    shown = sweep("out")
    assert shown.status == 0
    lines = shown.out.splitlines()
    assert lines[-1] == "Best that fits ulx3s-85f: ulx3s-85f,rows=16,cols=16"
    assert "does not fit" not in next(line for line in lines if "rows=16,cols=16" in line)
    assert "does not fit" in next(line for line in lines if "rows=32,cols=16" in line)
    assert "Sources: cycles: estimate; area: estimate; Fmax: estimate." in lines
    assert sum("rows must be even, not 5" in line for line in lines) == 4
    assert "No Config with all" in sweep("out", "--board", "tang-primer-20k").out


def test_an_interrupted_sweep_resumes(sweep, no_cluster, tmp_path, monkeypatch):
    assert sweep("whole").status == 0
    everything, whole = len(no_cluster), (tmp_path / "whole" / "results.csv").read_bytes()
    add = run.Journal.add

    def add_five(journal, key, found):
        add(journal, key, found)
        if len(journal.found) == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as interrupted:
        interrupted.setattr(run.Journal, "add", add_five)
        assert sweep("out").status == 130
    no_cluster.clear()
    assert json.loads(sweep("out", "--json").out)["resumed"] == 3
    assert len(no_cluster) == everything - 5
    assert (tmp_path / "out" / "results.csv").read_bytes() == whole

    no_cluster.clear()
    sweep("out")
    assert [task.parameters["rows"] for task in no_cluster] == [5, 5]
    monkeypatch.setattr(figures, "code_digest", lambda: "edited")
    assert json.loads(sweep("out", "--json").out)["resumed"] == 0


def test_a_board_file_travels_with_its_tasks(tmp_path):
    path = own_board(tmp_path, "ulx3s", "ULX3S_45F_Platform", 75)
    board = File(path.name, path.read_bytes())
    path.unlink()
    small = parameters("tiny,lanes=0")
    assert figures.area(small, "estimate", board)["fits"]
    assert not figures.area(small | {"rows": 16, "cols": 16}, "estimate", board)["fits"]


def parameters(text):
    return {name: getattr(parse_config(text), name) for name in PARAMETERS}


def test_a_boards_sdram_sets_the_cycles():
    shape, board = Shape(1, 64, 64), File("board.py", Path(sdram_board.__file__).read_bytes())
    with tm.open(f"sim?board={sdram_board.__file__}") as device:
        measured = measure(device, shape)
        given = {name: getattr(device.config, name) for name in PARAMETERS}
    assert measured.cycles > 64 * 64 / 2
    for method, cycles in {"rtl": measured.cycles, "estimate": measured.estimated_cycles}.items():
        assert figures.cycles(given, method, Product(shape), board)["cycles"] == cycles


def test_each_method_gives_what_a_profile_does():
    shape = Shape(9, 21, 35)
    with tm.open("sim", config="tiny") as device:
        measured = measure(device, shape)
    for method, cycles in {"rtl": measured.cycles, "estimate": measured.estimated_cycles}.items():
        found = figures.cycles(parameters("tiny"), method, Product(shape), NO_DRAM)
        assert found == {"cycles": cycles, "cycles_source": method, "format": "int8"}


@pytest.mark.parametrize(
    ("format", "shape"), [("sparse", (64, 16, 64)), ("int4", (1, 64, 256)), ("bf16", (32, 16, 32))]
)
def test_a_format_is_used_where_the_config_has_it(format, shape):
    without, with_it = (
        figures.cycles(
            parameters(f"tiny,{format}={on}"), "estimate", Product(shape, format), NO_DRAM
        )
        for on in (0, 1)
    )
    assert (without["format"], with_it["format"]) == ("int8", format)
    assert with_it["cycles"] < 0.75 * without["cycles"]


def test_a_model_travels_as_bytes():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        net (int8[N, 2] x) => (int32[N, 2] y) <int8[2, 2] w = {1, 2, 3, 4}> {
            z = MatMulInteger(x, w)
            y = Abs(z)
        }""")
    code, tiny = figures.code_digest(), parameters("tiny")
    found = figures.cycles(tiny, "estimate", File("net.onnx", model.SerializeToString()), NO_DRAM)
    assert found["cycles"] > 0
    assert found["host_operators"] > 0
    damaged = figures.attempt(
        code, figures.cycles, tiny, "estimate", File("net.onnx", b"junk"), NO_DRAM
    )
    assert ": net.onnx " in damaged["error"]


def test_a_worker_with_other_sources_says_so():
    assert "other sources" in figures.attempt("another digest", dict)["error"]
