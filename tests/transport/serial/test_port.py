"""The transport through pyserial, on pseudo-terminals with a board or something else behind."""

import contextlib
import errno
import os
import select
import subprocess
import sys
import threading
import tty
import zlib

import numpy as np
import pytest
import serial

import tilemac as tm
from tilemac.transport import provenance
from tilemac.transport.link import greeting, line
from tilemac_spec import link

from .lines import served
from .test_link import check_product


@contextlib.contextmanager
def impostor(answer):
    """The name of a port that sends `answer(data)` for what it reads, or for b"" in a pause."""
    far, near = os.openpty()
    tty.setraw(near)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            os.write(
                far, answer(os.read(far, 4096) if select.select([far], [], [], 0.02)[0] else b"")
            )

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(near)
    finally:
        stop.set()
        thread.join(60)
        os.close(far)
        os.close(near)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(line, "SILENCE_SECONDS", 0.5)


@pytest.fixture(scope="module")
def uri():
    with served() as uri:
        yield uri


def test_one_host_after_another(uri, rng):
    for options in ("", "?baud=115200"):
        with tm.open(uri + options) as device:
            assert device.config.rows == 4
            check_product(device, rng)


def test_the_port_is_locked(uri, rng):
    with tm.open(uri) as device:
        with pytest.raises(tm.DeviceNotFound, match="is in use"):
            tm.open(uri)
        check_product(device, rng)


def test_another_config_is_refused_and_the_port_let_go(uri):
    with pytest.raises(ValueError, match="asked for"):
        tm.open(uri, config="default")
    tm.open(uri, config="tiny").close()


def test_a_bitstream_from_other_sources_is_reported(uri, monkeypatch):
    monkeypatch.setattr(provenance, "source_hash", lambda: 0x1234)
    with pytest.warns(UserWarning, match=r"other sources .*\(00001234\). Run `tilemac flash`"):
        tm.open(uri).close()


def test_a_port_that_vanishes_mid_job():
    with contextlib.ExitStack() as board:
        device = tm.open(board.enter_context(served()))
        operand = device.asarray(np.ones((40, 40), np.int8))
        result = operand @ operand
    with device, pytest.raises(tm.DeviceNotFound, match="has vanished"):
        np.asarray(result)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda data: b"", "has been silent"),
        (lambda data: data, "echoes what it is sent"),
        (lambda data: b"$GPGGA,123519\r\n", r"does not answer like a tilemac.*\$GPGGA"),
        (lambda data: b"ERROR\r\n" * bool(data), "does not answer like a tilemac.*ERROR"),
    ],
    ids=["silent", "loopback", "talker", "modem"],
)
def test_what_is_no_board_is_named(impatient, answer, cause):
    with impostor(answer) as port, pytest.raises(tm.DeviceNotFound, match=f"{port} {cause}"):
        tm.open(f"serial:{port}")


@pytest.mark.parametrize("version", [1, 9])
def test_another_link_version(monkeypatch, version):
    """Version 1 had addresses of three bytes, and gave the size of its memory in bytes."""
    monkeypatch.setattr(greeting.secrets, "token_bytes", lambda count: b"n" * count)
    reply = bytes([link.Verdict.ACCEPTED, 0, version, 0, 0, 4]) + b"n" * 8 + b"\0"
    reply += zlib.crc32(reply).to_bytes(4, "little")
    with impostor(lambda data: reply * bool(data)) as port:
        with pytest.raises(tm.FirmwareMismatch, match=f"version {version}, .* Run `tilemac flash`"):
            tm.open(f"serial:{port}")


def test_a_port_that_is_none(tmp_path):
    with pytest.raises(tm.DeviceNotFound, match=r"there is no port .*ttyUSB9"):
        tm.open(f"serial:{tmp_path}/ttyUSB9")
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(tm.DeviceNotFound, match="cannot be opened as a serial port"):
        tm.open(f"serial:{tmp_path}/notes")
    assert (tmp_path / "notes").read_text() == "keep"


def test_a_forbidden_port_gets_the_command(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise serial.SerialException(errno.EACCES, "Permission denied")

    monkeypatch.setattr(serial, "Serial", refuse)
    with pytest.raises(tm.DeviceNotFound, match="sudo usermod -aG dialout"):
        tm.open(f"serial:{tmp_path}/ttyUSB0")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("serial", "name the port"),
        ("serial:x?baud=fast", "baud must be"),
        ("serial:x?a=1", "takes"),
    ],
)
def test_bad_uris(text, cause):
    with pytest.raises(ValueError, match=cause):
        tm.open(text)


def test_nothing_of_ours_on_the_path_needs_posix():
    script = """
import sys, serial.tools.list_ports, subprocess, typer
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "grp", "pwd", "resource"]))
import tilemac.transport.serial, tilemac.tools.flash
assert "amaranth" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
