"""The tilers and the estimate on a Config whose memory is a DRAM."""

import dataclasses

import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.test_graphs import ROUND, THREE
from tests.transport.serial import sdram_board
from tilemac.compiler import MatmulProblem, compile_matmul
from tilemac.compiler.cost.estimate import estimate_cycles
from tilemac.compiler.graph.schedule import Schedule
from tilemac.tools.bench.measure import measure
from tilemac.tools.bench.shapes import Shape
from tilemac_spec.config import Config
from tilemac_spec.encoding import decode_all

FAST = Config(activation_kib=32, weight_kib=32)
SLOW = dataclasses.replace(FAST, memory_bits=16, memory_latency=26)


def product(m, n, k, config):
    problem = MatmulProblem(m=m, n=n, k=k, a_pitch=k, b_pitch=n, c_pitch=4 * n)
    return compile_matmul(problem, config)


def convolution(side, channels, config):
    net = Net(0)
    graph = net.graph(net.conv(net.input(1, side, side, channels), channels, THREE, ROUND))
    return Schedule(graph, config).compile()[0]


@pytest.mark.parametrize("shape", [(1, 1024, 1024), (1024, 16, 64)])
def test_reads_and_writes_share_a_dram_in_the_estimate(shape):
    m, n, k = shape
    least = (m * k + k * n + 4 * m * n) / 2
    assert least < product(*shape, SLOW).estimated_cycles < 1.25 * least


@pytest.mark.parametrize(
    ("compiled", "size"), [(product, (512, 256, 256)), (convolution, (20, 96))]
)
def test_a_tiling_for_a_dram_beats_that_for_the_reference_memory_there(compiled, size):
    untuned = estimate_cycles(decode_all(compiled(*size, FAST).commands), SLOW)
    assert compiled(*size, SLOW).estimated_cycles < 0.95 * untuned


@pytest.mark.parametrize("shape", [(1, 96, 256), (200, 40, 4), (48, 48, 48)])
def test_the_estimate_is_near_a_boards_own_sdram(shape):
    with tm.open(f"sim?board={sdram_board.__file__}") as device:
        measured = measure(device, Shape(*shape))
    assert measured.estimated_cycles == pytest.approx(measured.cycles, rel=0.15)
