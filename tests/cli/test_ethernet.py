"""`--link ethernet` on `build`, `flash` and `serve`."""

import dataclasses
import json
import select
import signal
import subprocess
import sys
import types
from ipaddress import IPv4Address

import pytest

import tilemac as tm
from tests.transport.serial import lines
from tests.transport.serial.test_link import check_product
from tests.transport.udp.networks import TINY_BOARD, served
from tests.transport.udp.test_socket import impostor
from tilemac.tools import flash, fpga
from tilemac.transport.link import line
from tilemac_hw.boards import stamp
from tilemac_hw.boards.board import find_board

ADDRESS = "192.0.2.2"
ETHERNET = ["--link", "ethernet", "--address", ADDRESS]


@pytest.fixture
def run_flash(cli, tmp_path, monkeypatch):
    """Runs `flash` with no programmer. The board's address leads to the test's own `uri`."""
    built = []

    def build(board, *, bring_up, address):
        built.append(address)
        return types.SimpleNamespace(bitstream=tmp_path / "top.bit")

    monkeypatch.setattr(fpga, "build_bitstream", build)
    for step in ("find_programmer", "one_of_several", "program"):
        monkeypatch.setattr(flash, step, lambda *_, **__: None)
    monkeypatch.setattr(flash, "self_test", lambda uri, config: f"Tested {uri}.")
    monkeypatch.setattr(flash, "sdram_test", lambda uri, board: f"Tested the SDRAM at {uri}.")
    monkeypatch.setattr(flash, "await_port", lambda board, port: "PORT")

    def run(uri):
        monkeypatch.setattr(flash, "ethernet_uri", {IPv4Address(ADDRESS): uri}.__getitem__)
        ended = cli("flash", "--board", TINY_BOARD, *ETHERNET)
        assert built == [IPv4Address(ADDRESS)]
        return ended

    return run


def test_flash_tests_the_serial_port_and_then_ethernet(run_flash):
    assert flash.ethernet.ethernet_uri(IPv4Address(ADDRESS)) == f"udp:{ADDRESS}"
    with served() as uri:
        assert run_flash(uri).out.splitlines()[1:] == [
            "Tested the SDRAM at serial:PORT.",
            "Tested serial:PORT.",
            f"The Ethernet test passed: 8,192 bytes went to {uri} and back.",
            f"Use it with TILEMAC_DEVICE={uri}",
        ]


def test_flash_says_which_link_is_dead(run_flash, monkeypatch):
    monkeypatch.setattr(line, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(flash.ethernet, "LINK_SECONDS", 0.2)
    with impostor(lambda payload: []) as uri:
        assert "works over its serial port, but not over Ethernet" in run_flash(uri).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (ETHERNET[:2], "needs --address"),
        (ETHERNET[2:], "needs --link ethernet"),
        ([*ETHERNET[:3], "board.local"], "must look like"),
        ([*ETHERNET[:3], "224.0.0.1"], "no board can have the address"),
        ([*ETHERNET[:3], "0.0.0.0"], "no board can have the address"),
        ([*ETHERNET, "--bring-up"], "bring-up design has no Ethernet"),
        ([*ETHERNET, "--clock", "48"], "50 MHz or more"),
        ([*ETHERNET, "--board", "tang-primer-20k"], "tang-primer-20k has no Ethernet"),
    ],
)
def test_bad_options_build_nothing(cli, tmp_path, monkeypatch, options, cause):
    monkeypatch.delattr("tilemac.tools.fpga.build.family_of")
    assert cause in cli("build", "--board", "ulx3s-85f", "-o", tmp_path, *options).err


def test_a_board_of_ones_own_names_its_pins(cli):
    assert "Rmii(" in cli("serve", "--board", lines.TINY_BOARD, "--link", "ethernet").err
    ulx3s = find_board("ulx3s-85f")
    with pytest.raises(ValueError, match=r"Rmii\.rxd must name two pins"):
        dataclasses.replace(ulx3s.ethernet, rxd="E3")
    with pytest.raises(TypeError, match="must be an Rmii"):
        dataclasses.replace(ulx3s, ethernet=True)


def test_the_stamp_holds_the_address_and_turns_ethernet_on():
    def bits(address):
        tables = stamp.tables(5, address)
        return sum(int(tables[f"stamp.bit_{n}"][0]) << n for n in range(len(tables)))

    assert bits(None) == 5
    assert bits(IPv4Address(ADDRESS)) == 0x1_C000_0202_0000_0005
    assert list(stamp.Stamp("ABCDZ", ethernet=True).signature.members) == [
        *("value", "address", "ethernet")
    ]


def test_serve_listens_on_loopback_alone_and_ends_on_a_signal(rng):
    command = ["-m", "tilemac", "serve", "--board", TINY_BOARD, "--link", "ethernet", "--json"]
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert select.select([server.stdout], [], [], 800)[0]
            uri = json.loads(server.stdout.readline())["uri"]
            assert uri.startswith("udp:127.0.0.1:")
            with tm.open(uri) as device:
                check_product(device, rng)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
