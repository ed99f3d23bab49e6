"""`tilemac boards`, `flash` and `serve`, with a mock programmer and a virtual board."""

import json
import select
import signal
import subprocess
import sys
import time
import types

import pytest
from serial.tools.list_ports_common import ListPortInfo

import tilemac as tm
from tests.transport.serial.lines import SDRAM_BOARD, TINY_BOARD, served
from tests.transport.serial.test_link import check_product
from tests.transport.serial.test_port import impostor
from tilemac.runtime.device import Device
from tilemac.tools import fpga
from tilemac.tools.flash import await_port, checks, ports
from tilemac.tools.flash import programmer as loader
from tilemac.transport.serial import line
from tilemac_hw.boards.board import BOARDS, find_board
from tilemac_sim.board.wiring import Wiring, line_set

FT231X, FT2232, CP2102 = (0x0403, 0x6015), (0x0403, 0x6010), (0x10C4, 0xEA60)


def usb_port(device, usb_id, location="1-1"):
    port = ListPortInfo(device, skip_link_detection=True)
    (port.vid, port.pid), port.location = usb_id, location
    return port


@pytest.fixture(autouse=True)
def plugged_in(monkeypatch):
    """The USB serial ports that there seem to be, so that no test can reach a real one."""
    listed = []
    monkeypatch.setattr(line.list_ports, "comports", lambda: listed)
    monkeypatch.setattr(ports, "RETURN_SECONDS", 0.3)
    return listed


@pytest.fixture
def run(cli):
    """Gives what a command printed, or its error if `status` says that it should fail."""

    def run(*arguments, status=0):
        ended = cli(*arguments)
        assert ended.status == status, ended.err
        return ended.err if status else ended.out

    return run


@pytest.fixture
def programmer(tmp_path, monkeypatch):
    """Installs an openFPGALoader that runs a line of shell. Gives the file of its arguments."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(then=""):
        path = tmp_path / "openFPGALoader"
        path.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "$0.arguments"\n{then}\n')
        path.chmod(0o755)
        return path.with_suffix(".arguments")

    return install


@pytest.fixture
def bitstream(tmp_path):
    path = tmp_path / "-my top; $x.bit"
    path.write_bytes(b"bits")
    return path


@pytest.fixture(scope="module")
def port():
    with served() as uri:
        yield uri.removeprefix("serial:")


def test_boards_lists_boards_and_ports(run, plugged_in):
    assert "No USB serial port" in run("boards")
    plugged_in += [usb_port("/dev/ttyUSB10", CP2102), usb_port("/dev/ttyUSB2", FT231X)]
    plugged_in.append(ListPortInfo("/dev/ttyS0", skip_link_detection=True))
    listed = json.loads(run("boards", "--json"))
    assert [board["name"] for board in listed["boards"]] == list(BOARDS)
    assert [(port["port"], port["could_be"]) for port in listed["ports"]] == [
        ("/dev/ttyUSB2", ["ulx3s-85f"]),
        ("/dev/ttyUSB10", []),
    ]
    assert run("boards").splitlines()[-2].split() == ["/dev/ttyUSB2", "n/a", "ulx3s-85f"]


def test_flash_builds_loads_finds_the_port_and_tests(
    run, programmer, bitstream, port, plugged_in, monkeypatch
):
    built = []

    def build(board, *, bring_up, address):
        built.append((board.clock_mhz, bring_up, address))
        return types.SimpleNamespace(bitstream=bitstream)

    monkeypatch.setattr(fpga, "build_bitstream", build)
    arguments = programmer()
    plugged_in.append(usb_port(port, CP2102))
    printed = run("flash", "--board", TINY_BOARD, "--clock", "60")
    assert built == [(60, False, None)]
    assert arguments.read_text().splitlines() == ["--board", "tiny", "--write-sram", str(bitstream)]
    assert "The self-test passed" in printed
    assert f"TILEMAC_DEVICE=serial:{port}\n" in printed


def test_flash_of_a_given_file_to_a_port_that_comes_back_late(
    run, programmer, bitstream, port, tmp_path, monkeypatch
):
    monkeypatch.setattr(ports, "RETURN_SECONDS", 60)
    name = tmp_path / "ttyUSB0"
    arguments = programmer()
    # The port appears only once the command has looked for it in vain and paused.
    clock = types.SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: name.symlink_to(port))
    monkeypatch.setattr(ports, "time", clock)
    printed = run(
        "flash", bitstream, "--board", TINY_BOARD, "--port", name, "--persistent", "--json"
    )
    assert "--write-flash" in arguments.read_text().splitlines()
    assert json.loads(printed)["uri"] == f"serial:{name}"


def test_flash_names_a_bad_line_of_the_sdram(run, programmer, bitstream):
    programmer()
    with served(SDRAM_BOARD, Wiring(stuck_high=line_set(["DQ11"]))) as uri:
        error = run("flash", bitstream, "--board", SDRAM_BOARD, "--port", uri, status=1)
    assert "the SDRAM's test failed: the data line DQ11 is bad" in error


def test_the_self_test_sees_a_wrong_bit(run, programmer, bitstream, port, monkeypatch):
    def matmul(device, a, b, right=Device.matmul):
        product = right(device, a, b)
        product[-1, -1] ^= 1
        return product

    monkeypatch.setattr(Device, "matmul", matmul)
    programmer()
    error = run("flash", bitstream, "--board", TINY_BOARD, "--port", port, status=1)
    assert "the self-test failed: 1 of the 171 elements" in error


@pytest.mark.parametrize(
    ("answer", "status", "verdict"),
    [
        (lambda data: data, 0, "The echo test passed"),
        (lambda data: bytes(byte & 0x7F for byte in data), 1, "may not manage 3000000 baud"),
        (lambda data: b"", 1, "is silent"),
    ],
    ids=["echo", "garbled", "silent"],
)
def test_bring_up(run, programmer, bitstream, monkeypatch, answer, status, verdict):
    if "silent" in verdict:
        monkeypatch.setattr(checks, "SILENCE_SECONDS", 0.2)
    programmer()
    with impostor(answer) as port:
        options = ["--board", TINY_BOARD, "--port", port, "--bring-up"]
        assert verdict in run("flash", bitstream, *options, status=status)


def test_a_missing_programmer_is_reported_before_a_build(run, programmer, monkeypatch):
    monkeypatch.delattr(fpga, "build_bitstream")
    assert "sudo apt install openfpgaloader" in run("flash", "--board", "ulx3s-85f", status=1)


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("unable to open ftdi device: -3 (device not found)", "No ulx3s-85f is plugged in"),
        ("unable to open ftdi device: -4 (usb_open() failed)", 'ATTRS{idProduct}=="6015"'),
        ("unable to open ftdi device: -4 (libusb_open() failed)", "udevadm control --reload"),
        ("unable to open ftdi device: -5 (unable to claim usb device.)", "Another program"),
        ("Error: cannot find board ulx3s", "Install a newer one"),
        ("mismatch between target idcode and bitstream idcode", "for another FPGA"),
        ("JTAG init failed with: TDO is stuck at 0", "finds no FPGA"),
        ("something new", "openFPGALoader failed"),
    ],
)
def test_the_programmers_failures_get_advice(run, programmer, bitstream, said, advice):
    programmer(f"echo '{said}' >&2; exit 1")
    error = run("flash", bitstream, "--board", "ulx3s-85f", status=1)
    assert said in error
    assert advice in error


@pytest.mark.parametrize("said", ["FAIL", "Load SRAM: FAIL", r"\033[31mCRC check : FAIL\033[0m"])
def test_a_failed_load_is_an_error_whatever_the_exit_status(run, programmer, bitstream, said):
    programmer(f"printf '{said}\\nDone\\n'")
    assert "could not load" in run("flash", bitstream, "--board", "tang-primer-20k", status=1)


@pytest.fixture
def two_boards(plugged_in, tmp_path):
    for n in (1, 2):
        plugged_in.append(usb_port(str(tmp_path / f"ttyUSB{n}"), FT231X, f"1-{n}"))
        plugged_in[-1].serial_number = f"K0{n}"
    return plugged_in


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_the_port_picks_the_board_that_is_loaded(
    run, programmer, bitstream, two_boards, tmp_path, monkeypatch, system
):
    monkeypatch.setattr(loader, "sys", types.SimpleNamespace(platform=system))
    arguments, second = programmer(), two_boards[1].device
    (tmp_path / "by-id").symlink_to(second)
    error = run("flash", bitstream, "--board", "ulx3s-85f", "--port", tmp_path / "by-id", status=1)
    assert "the bitstream is loaded" in error
    picked = ["--device", second] if system == "linux" else ["--usb-serial-num=K02"]
    assert arguments.read_text().splitlines()[3:-1] == picked


def test_of_several_boards_none_is_loaded_by_chance(
    run, programmer, bitstream, two_boards, tmp_path, monkeypatch
):
    arguments, flash = programmer(), ["flash", bitstream, "--board", "ulx3s-85f"]
    assert "several boards" in run(*flash, status=1)
    assert "is none of them" in run(*flash, "--port", tmp_path / "ttyUSB3", status=1)
    monkeypatch.setattr(loader, "sys", types.SimpleNamespace(platform="darwin"))
    two_boards[0].serial_number = "K02"
    assert "Unplug the other" in run(*flash, "--port", two_boards[1].device, status=1)
    assert not arguments.exists()


def test_the_only_board_is_not_loaded_in_place_of_one_that_is_unplugged(
    run, programmer, bitstream, two_boards
):
    arguments, unplugged = programmer(), two_boards.pop().device
    flash = "flash", bitstream, "--board", "ulx3s-85f", "--persistent", "--port"
    assert "Nothing was loaded" in run(*flash, unplugged, status=1)
    assert not arguments.exists()
    assert "the bitstream is loaded" in run(*flash, two_boards[0].device, status=1)


def test_the_baud_rate_reaches_the_uri(run, programmer, bitstream, port):
    programmer()
    printed = run("flash", bitstream, "--board", TINY_BOARD, "--port", port, "--baud", 1000000)
    assert f"TILEMAC_DEVICE=serial:{port}?baud=1000000\n" in printed


def test_on_macos_the_uart_is_the_second_of_two_ports_in_one_place(plugged_in, port, tmp_path):
    (tmp_path / "usbserial-11").symlink_to(port)
    plugged_in += [usb_port(str(tmp_path / f"usbserial-1{n}"), FT2232) for n in (0, 1)]
    assert await_port(find_board("tang-primer-20k"), None) == plugged_in[1].device


def test_bad_arguments_load_nothing(run, programmer, bitstream):
    arguments, board = programmer(), ["--board", "ulx3s-85f"]
    assert "missing or empty" in run("flash", bitstream.with_name("none"), *board, status=1)
    assert "cannot change" in run("flash", bitstream, *board, "--seed", "2", status=1)
    assert "unknown board" in run("flash", bitstream, "--board", "arty", status=1)
    assert not arguments.exists()


def test_the_port_is_chosen_only_when_there_is_no_doubt(plugged_in, port, tmp_path):
    ulx3s, tang = map(find_board, ["ulx3s-85f", "tang-primer-20k"])
    plugged_in.append(usb_port(str(tmp_path / "modem"), CP2102))
    plugged_in.append(usb_port(str(tmp_path / "jtag"), FT2232, "1-2:1.0"))
    plugged_in.append(usb_port(port, FT2232, "1-2:1.1"))
    assert await_port(tang, None) == port
    with pytest.raises(tm.DeviceNotFound, match="no port could be that of ulx3s-85f"):
        await_port(ulx3s, None)
    plugged_in.append(usb_port(str(tmp_path / "other"), FT2232, "1-3:1.1"))
    with pytest.raises(tm.DeviceNotFound, match=r"several ports .* --port"):
        await_port(tang, None)


def test_serve_outlives_a_killed_host_and_ends_on_a_signal(rng):
    command = [sys.executable, "-m", "tilemac", "serve", "--board", TINY_BOARD]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert select.select([server.stdout], [], [], 800)[0]
            port = server.stdout.readline().strip()
            host = f"""
import os, numpy as np, tilemac as tm
w = tm.open("serial:{port}").asarray(np.ones((64, 64), np.int8))
product = w @ w
os.kill(os.getpid(), 9)
"""
            assert subprocess.run([sys.executable, "-c", host], timeout=300).returncode == -9
            with tm.open(f"serial:{port}") as device:
                check_product(device, rng)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
