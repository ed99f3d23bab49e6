"""The memory model, measured from inside the simulation, in both simulators."""

import contextlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

import tilemac as tm
from tilemac_hw.export import Top
from tilemac_sim.rtl import build
from tilemac_sim.rtl.options import Options
from tilemac_sim.rtl.transport import RtlTransport
from tilemac_spec.config import PRESETS

from . import traffic
from .traffic import RESULTS, SETTINGS, Sin

TOP = Top(
    PRESETS["tiny"], "traffic", f"{traffic.__name__}:Traffic", sources=(Path(traffic.__file__),)
)


def start(simulator, **options):
    library = build.library(simulator, TOP, trace="vcd" in options)
    return RtlTransport(library, f"sim:{simulator}", Options(**options))


def run(device, *, address=0, beats=1, strobes=0xFF, sin=Sin.NONE, reads=0, writes=0):
    device.write(0, [address, beats, strobes, sin, reads, writes])
    device.wait()
    values = device.read([4 * (len(SETTINGS) + index) for index in range(len(RESULTS))])
    return SimpleNamespace(**dict(zip(RESULTS, values, strict=True)))


@pytest.fixture(params=build.SIMULATORS)
def simulator(request):
    return request.param


@pytest.mark.parametrize(("options", "latency"), [({}, 40), ({"latency": 1}, 1)])
def test_the_first_beat_takes_the_latency_and_the_rest_follow(simulator, options, latency, rng):
    device, words = start(simulator, **options), rng.integers(1 << 32, size=3200, dtype=np.uint32)
    device.write_memory(4096, words.tobytes())
    seen = run(device, address=4096, beats=16, reads=100)
    assert (seen.first, seen.last) == (latency, latency + 1599)
    assert (seen.total, seen.errors) == (words.sum(dtype=np.uint32), 0)


def test_a_response_follows_its_last_beat_by_the_latency(simulator):
    seen = run(start(simulator), beats=16, writes=100)
    assert (seen.first, seen.last) == (15 + 40, 1599 + 40)


@pytest.mark.parametrize("kind", ["reads", "writes"])
def test_32_bursts_are_outstanding_at_most(simulator, kind):
    assert run(start(simulator, latency=200), **{kind: 100}).most_open == 32


def test_only_strobed_bytes_are_written(simulator):
    device, found = start(simulator), bytearray(24)
    device.write_memory(0, b"\x07" * 24)
    run(device, address=8, strobes=0b1000_0110, writes=1)
    device.read_memory(0, memoryview(found))
    assert list(found) == [7] * 8 + [7, 255, 255, 7, 7, 7, 7, 255] + [7] * 8


@pytest.mark.parametrize("kind", ["reads", "writes"])
@pytest.mark.parametrize(("memory", "errors"), [(1 << 30, 3), (1 << 32, 0)])
def test_an_access_past_the_end_gets_an_error_response(simulator, kind, memory, errors):
    assert (
        run(start(simulator, memory=memory), address=(1 << 30) - 16, **{kind: 5}).errors == errors
    )


def test_stalls_follow_the_seed_and_not_the_simulator():
    def cycles(simulator, seed):
        return run(start(simulator, stall=0.5, seed=seed), beats=16, reads=100).last

    assert cycles("verilator", 1) == cycles("cxxrtl", 1) != cycles("cxxrtl", 2)
    assert cycles("cxxrtl", 1) == pytest.approx(3200, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"address": 4088, "beats": 2, "reads": 1}, "araddr 0xff8 crosses a 4 KiB boundary"),
        ({"address": 4088, "beats": 2, "writes": 1}, "awaddr 0xff8 crosses a 4 KiB boundary"),
        ({"sin": Sin.NO_WLAST, "beats": 4, "writes": 1}, "wlast is 0 on beat 4 of 4"),
        ({"sin": Sin.DROP_VALID, "reads": 100}, "arvalid fell before arready rose"),
        ({"sin": Sin.CHANGE_PAYLOAD, "writes": 100}, "aw channel's payload changed"),
        ({"sin": Sin.FIXED_BURST, "reads": 1}, "arburst is 0"),
    ],
)
def test_a_breach_of_the_protocol_is_an_error_that_stays(simulator, settings, message):
    device = start(simulator, latency=200)
    with pytest.raises(tm.DeviceFault, match=rf"cycle \d+: .*{message}"):
        run(device, **settings)
    with pytest.raises(tm.DeviceFault, match=message):
        device.read([0])


def test_a_silent_register_port_times_out(simulator):
    with pytest.raises(tm.DeviceTimeout, match="did not answer a read of 0x18"):
        run(start(simulator), sin=Sin.DEAF)


def test_devices_are_independent_and_time_stands_still_between_calls(simulator):
    one, two, found = start(simulator), start(simulator), bytearray(b"xx")
    one.write(0, [123])
    one.write_memory((1 << 18) - 1, b"ab")
    two.read_memory((1 << 18) - 1, memoryview(found))
    assert (found, two.now(), two.read([0]), one.read([0])) == (bytes(2), 0, [0], [123])
    one.close()
    one.close()
    assert run(two, reads=1).first == 40
    with pytest.raises(tm.DeviceNotFound, match="closed"):
        one.wait()


@pytest.mark.parametrize("address", [-1, 4095, 1 << 40])
def test_the_host_cannot_reach_outside_the_memory(address):
    with pytest.raises(ValueError, match="outside"):
        start("cxxrtl", memory=4096).write_memory(address, b"ab")


def test_a_waveform_holds_the_run(simulator, tmp_path):
    path = tmp_path / "a rün.vcd"
    with contextlib.closing(start(simulator, vcd=str(path))) as device:
        assert run(device, address=0x1230, reads=1).first == 40
    rose, names, now = {}, {}, 0
    with path.open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.VAR:
                names.setdefault(token.var.reference, token.var.id_code)
            elif token.kind is TokenKind.CHANGE_TIME:
                now = token.time_change
            elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_VECTOR):
                rose.setdefault((token.data.id_code, int(token.data.value)), now)
    assert (names["m_axi_araddr"], 0x1230) in rose
    assert rose[names["irq"], 1] - rose[names["m_axi_arvalid"], 1] == 41 * 10


def test_a_waveform_that_cannot_be_written_is_an_error(simulator, tmp_path):
    with pytest.raises(ValueError, match="cannot write the waveform"):
        start(simulator, vcd=str(tmp_path))
    with pytest.raises(OSError, match="disk may be full"):
        run(start(simulator, vcd="/dev/full"), reads=1)


def test_a_build_works_under_an_awkward_path(simulator, request):
    runtime = list(build.library(simulator, TOP).parents[1].glob("runtime-*"))
    own_cache = request.getfixturevalue("empty_cache")
    (own_cache / "builds").mkdir(parents=True)
    for entry in runtime:
        (own_cache / "builds" / entry.name).symlink_to(entry)
    assert run(start(simulator), reads=1).first == 40
