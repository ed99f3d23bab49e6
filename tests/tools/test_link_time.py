"""The model of each link against the simulated time of virtual boards, and the commands' rates."""

import json
import re
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.frontends.tflite.builder import Builder
from tests.transport.serial import lines, sdram_board
from tests.transport.udp import networks
from tilemac.cli import link_report
from tilemac.runtime.opening import open_through
from tilemac.tools import link_time
from tilemac.tools.link_time import CallLog, Kind
from tilemac_sim.board.simulation import FAST_DIVISOR
from tilemac_spec.link import DEFAULT_BAUD

#: Mostly round trips, mostly bytes each way, and mostly polls while the board works.
SHAPES = [(1, 8, 8), (1, 96, 96), (40, 4, 40), (64, 256, 48)]


def products(device):
    """A function that makes each product, once its commands are on the device."""
    for m, k, n in SHAPES:
        a, b = np.ones((m, k), np.int8), np.ones((k, n), np.int8)
        a = device.asarray(a) if k == 256 else a
        np.asarray(device.matmul(a, b))
        yield lambda a=a, b=b: np.asarray(device.matmul(a, b))


@pytest.fixture(scope="module")
def noted():
    """The calls of each product, on a simulator of the virtual boards' Config."""
    log, found = CallLog(), []

    def as_board(transport):
        transport.board = True
        return log._wrap(transport)

    with open_through(as_board, "sim", "tiny") as device:
        for product in products(device):
            with log.noting() as calls:
                product()
            found.append(calls)
    return found


def assert_modelled(virtual, noted, model, board):
    with virtual.device() as device:
        for product, calls in zip(products(device), noted, strict=True):
            start = virtual.seconds
            product()
            modelled = link_time.seconds(calls, model, board)
            assert modelled == pytest.approx(virtual.seconds - start, rel=0.1)


@pytest.mark.parametrize("latency", link_time.ADAPTER_LATENCIES)
def test_the_serial_model_is_near_the_virtual_board(noted, latency):
    board = SimpleNamespace(clock_mhz=FAST_DIVISOR * DEFAULT_BAUD / 1e6, divisor=FAST_DIVISOR)
    model = link_time.serial_link(DEFAULT_BAUD, latency)
    assert_modelled(lines.SimulatedLine(latency=latency), noted, model, board)


def test_the_ethernet_model_is_near_the_virtual_board(noted):
    network = networks.SimulatedNetwork(latency=link_time.ETHERNET_LATENCY / 2)
    board = SimpleNamespace(clock_mhz=75, divisor=FAST_DIVISOR)
    assert_modelled(network, noted, link_time.ethernet_link(), board)


def test_a_long_job_is_one_piece_of_work_however_often_the_simulator_polls(noted):
    for calls in noted:
        assert [kind for kind, _ in calls].count(Kind.WORK) == 1
    assert dict(noted[-1])[Kind.WORK] > 64 * 256 * 48 // 16


def test_run_gives_the_rate_on_each_link(cli, tmp_path):
    build = Builder(np.random.default_rng(0))
    (model := tmp_path / "dense.tflite").write_bytes(
        build.finish(build.dense(build.input((1, 64)), 64))
    )
    np.save(sample := tmp_path / "x.npy", np.zeros((1, 64), np.int8))
    arguments = "run", model, sample, "--no-layers", "--device"
    quick, slow = json.loads(cli(*arguments, f"sim?board={sdram_board.__file__}", "--json").out)[
        "links"
    ]
    assert (quick["link"], slow["link"]) == ("serial, 1 ms", "serial, 16 ms")
    # A run has three round trips, and the first also sends 4,096 weights.
    assert 1 / slow["inferences_per_second"] - 1 / quick["inferences_per_second"] == pytest.approx(
        3 * 0.015
    )
    assert quick["start_seconds"] - 1 / quick["inferences_per_second"] > 4096 * 10 / DEFAULT_BAUD
    text = cli(*arguments, f"sim?board={sdram_board.__file__}").out
    assert re.search(r"serial, 16 ms +\d+\.\d +\d\.\d\d s\n.*a model of each link", text)
    assert json.loads(cli(*arguments, "model", "--json").out)["links"] is None


def test_a_model_that_stays_on_the_host_has_no_rate(cli, tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), model := tmp_path / "relu.onnx")
    np.save(sample := tmp_path / "x.npy", np.ones((1, 4), np.float32))
    ended = cli("run", model, sample, "--json", "--device", f"sim?board={sdram_board.__file__}")
    assert ended.status == 0, ended.err
    assert json.loads(ended.out)["links"] is None


def test_a_slow_rate_is_not_printed_as_zero():
    found = [{"link": "serial, 1 ms", "start_seconds": 40.0, "inferences_per_second": 0.0264}]
    assert re.search(r" 0\.026 ", link_report.text(found, "inferences"))
