"""What crosses a slow link: no weights that are still there, and no zeros."""

import contextlib

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.loaded import LoadedGraph
from tests.compiler.graph.networks import Net
from tests.compiler.graph.oracle import evaluate
from tests.frontends.lm import models
from tilemac.compiler.graph.nodes import Slice
from tilemac.driver import Driver
from tilemac.runtime.device import Device, launcher_of
from tilemac.runtime.graph import upload
from tilemac.runtime.residency import Matrix
from tilemac_sim.model.transport import ModelTransport
from tilemac_spec.config import Config, resolve_config

WEIGHTS = 400 * 500


class Board(ModelTransport):
    """Its memory outlasts each driver, as a board's outlasts each process."""

    remote = True
    #: The bytes after which the host is killed.
    lifetime = float("inf")

    def __init__(self, config="default", nbytes=1 << 20):
        super().__init__(resolve_config(config), nbytes)
        self.bytes = self._memory.array
        self.bytes[:] = 0xFF

    def write_memory(self, address, data):
        super().write_memory(address, data[: min(len(data), self.lifetime)])
        if len(data) > self.lifetime:
            raise SystemExit

    def close(self):
        pass

    @contextlib.contextmanager
    def process(self):
        with Device(driver := Driver(self), driver.context) as device:
            yield device


def layer(seed=0):
    net = Net(seed)
    weights = net.rng.integers(-128, 128, (1, 1, 400, 500))
    return net.graph(net.conv(net.input(1, 400), 500, weights=weights)), net.values


def crossed(board, graph, inputs):
    """The bytes of one process's exact run."""
    with board.process() as device, device.profile() as profile:
        np.testing.assert_equal(LoadedGraph(device, graph).run(inputs), evaluate(graph, inputs))
    assert profile.macs == graph.nodes[0].macs
    return profile.bytes_to_device + profile.bytes_from_device


def test_the_next_process_finds_the_weights_in_place():
    board = Board()
    assert WEIGHTS < crossed(board, *layer()) < 1.1 * WEIGHTS
    assert crossed(board, *layer()) < 0.1 * WEIGHTS
    assert crossed(board, *layer(seed=1)) > WEIGHTS


def test_each_page_with_a_changed_bit_is_sent_again():
    board, rng = Board(), np.random.default_rng(0)
    crossed(board, *layer())
    intact, before = crossed(board, *layer()), board.bytes[4096:WEIGHTS].copy()
    for count in 1, 2, 5:
        for page in rng.choice(range(4, 90, 2), count, replace=False):
            board.bytes[2048 * page + rng.integers(2048)] ^= 1 << rng.integers(8, dtype=np.uint8)
        assert crossed(board, *layer()) == intact + count * 2048
        np.testing.assert_array_equal(board.bytes[4096:WEIGHTS], before)


def test_changes_that_keep_a_pages_sum_are_found():
    board = Board()
    crossed(board, *layer())
    intact = crossed(board, *layer())
    board.bytes[[50_000, 50_001]] = board.bytes[[50_001, 50_000]]
    assert crossed(board, *layer()) == intact + 2048


def test_a_change_that_only_some_of_a_pages_sums_show_is_found(monkeypatch):
    board = Board()
    crossed(board, *layer())
    # Each byte of a page then meets a zero in every other sum.
    monkeypatch.setattr(upload.secrets, "token_bytes", lambda count: (b"\0\1" * count)[:count])
    intact = crossed(board, *layer())
    board.bytes[50_000] ^= 1
    assert crossed(board, *layer()) == intact + 2048


def test_a_killed_upload_goes_on_where_it_stopped():
    board = Board()
    board.lifetime = WEIGHTS // 2
    with pytest.raises(SystemExit):
        crossed(board, *layer())
    del board.lifetime
    assert 0.5 * WEIGHTS < crossed(board, *layer()) < 0.65 * WEIGHTS


@pytest.mark.parametrize("error", [tm.OutOfDeviceMemory, tm.CompileError])
def test_with_no_room_for_the_check_all_is_sent(monkeypatch, error):
    def refuse(*_):
        raise error("no room")

    crossed(board := Board(), *layer())
    monkeypatch.setattr(upload, "_intact_pages", refuse)
    assert crossed(board, *layer()) > WEIGHTS


def test_a_check_that_would_cost_more_than_the_upload_is_left_out():
    nbytes = 1 << 15
    least = {"activation_kib": 1, "weight_kib": 1, "accumulator_rows": 8, "bus_bits": 512}
    board = Board(Config(rows=2, cols=3, **least))
    values = np.random.default_rng(0).integers(0, 256, (1, nbytes), np.uint8)
    for _ in range(2):
        with board.process() as device, device.profile() as profile:
            upload.upload(launcher_of(device), matrix := Matrix.of(values, dense=True))
            assert np.array_equal(board.bytes[matrix.buffer.address :][:nbytes], values[0])
        assert profile.bytes_to_device == nbytes


@pytest.mark.parametrize("nbytes", [4096, 5001])
def test_the_device_clears_a_state(nbytes):
    net = Net(0)
    state = net.state(nbytes)
    updated = net.update(state, net.input(3), 7)
    graph = net.graph(net.node(Slice, [updated], [nbytes], state.type, ranges=((0, nbytes, 1),)))
    wanted = np.zeros(nbytes, np.int8)
    wanted[7:10] = net.values["input0"]
    with Board().process() as device:
        loaded = LoadedGraph(device, graph)
        for _ in range(2):
            with device.profile() as profile:
                [found] = loaded.run(net.values).values()
            np.testing.assert_array_equal(found, wanted)
            assert profile.bytes_to_device < 1500
            loaded.state.reset()


def test_a_language_model_gives_the_same_text_and_sends_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path / "cache"))
    folder, sent, texts = models.write_model(tmp_path / "model", "gpt_neox"), [], []
    for opened in tm.open("model", config="transformer"), Board("transformer").process():
        with opened as device:
            lm = tm.load_language_model(folder, device=device)
            texts.append(list(lm.generate("w7 w8", 4, stop_tokens=())))
            with device.profile() as profile:
                texts.append(list(lm.generate("w7 w8", 4, stop_tokens=())))
            sent.append(profile.bytes_to_device)
    assert texts == texts[:1] * 4
    assert sent[0] - sent[1] > 500 * lm._decoder._row_bytes


def test_a_model_a_little_too_large_streams_only_what_does_not_fit():
    net = Net(3)
    x = net.input(1, 128)
    for _ in range(9):
        x = net.conv(x, 128, weights=net.rng.integers(-128, 128, (1, 1, 128, 128)))
    graph = net.graph(x)
    with tm.open("model?memory=144KiB") as device:
        loaded = LoadedGraph(device, graph)
        for _ in range(3):
            with device.profile() as profile:
                np.testing.assert_equal(loaded.run(net.values), evaluate(graph, net.values))
    assert loaded.nbytes - 144 * 1024 < loaded.streamed_bytes < 0.35 * loaded.nbytes
    assert loaded.streamed_bytes < profile.bytes_to_device < loaded.streamed_bytes + 2000
