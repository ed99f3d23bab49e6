"""The transport through real sockets on loopback, with a board or something else behind."""

import contextlib
import select
import socket
import threading

import pytest

import tilemac as tm
from tests.transport.serial.test_link import check_product
from tilemac.transport.link import line
from tilemac_spec.datagram import Datagram, Kind

from .networks import served


@contextlib.contextmanager
def own_socket():
    """A socket on loopback, and its URI."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as opened:
        opened.bind(("127.0.0.1", 0))
        yield opened, f"udp:127.0.0.1:{opened.getsockname()[1]}"


@contextlib.contextmanager
def impostor(answer):
    """The URI of a socket that sends each of `answer(payload)` for a packet."""
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            if select.select([far], [], [], 0.02)[0]:
                payload, host = far.recvfrom(2000)
                for packet in answer(payload):
                    far.sendto(packet, host)

    with own_socket() as (far, uri):
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield uri
        finally:
            stop.set()
            thread.join(60)


def test_a_second_host_takes_the_board_and_the_first_is_told(rng):
    with served() as uri, tm.open(uri) as first:
        assert first.uri == uri
        check_product(first, rng)
        with tm.open(uri.replace(":", "://", 1)) as second:
            with pytest.raises(tm.DeviceNotFound, match="opened by another process"):
                check_product(first, rng)
            check_product(second, rng)


def test_a_packet_from_elsewhere_never_reaches_the_host(rng):
    with served() as uri, tm.open(uri) as device, own_socket() as (stranger, _):
        host = device._driver.transport.channel._line._socket._socket.getsockname()
        stranger.sendto(Datagram(Kind.REFUSED, 0, 0).pack(), host)
        check_product(device, rng)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda payload: [], "has been silent for 0.3 seconds"),
        (lambda payload: [payload], "does not answer like a tilemac"),
        (lambda payload: [b"", b"ERROR"], "does not answer like a tilemac.*ERROR"),
        (lambda payload: [Datagram(Kind.CLAIMED, payload[1] + 1, 0).pack()], "is behind a network"),
    ],
    ids=["silent", "echo", "another service", "never claimed"],
)
def test_what_is_no_board_is_named(monkeypatch, answer, cause):
    monkeypatch.setattr(line, "SILENCE_SECONDS", 0.3)
    with impostor(answer) as uri, pytest.raises(tm.DeviceNotFound, match=f"{uri} {cause}"):
        tm.open(uri)


def test_a_port_that_refuses():
    with own_socket() as (closed, uri):
        # Joined to itself, it keeps its port and refuses everyone else.
        closed.connect(closed.getsockname())
        with pytest.raises(tm.DeviceNotFound, match=f"nothing listens at {uri}"):
            tm.open(uri)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("udp", "name the board's address"),
        ("udp:::1", "name the board's address"),
        ("udp:127.0.0.1:", "the port in .* must be a whole number"),
        ("udp:127.0.0.1:65536", "from 1 to 65535"),
        ("udp:127.0.0.1?baud=9600", "takes none"),
    ],
)
def test_bad_uris(monkeypatch, text, cause):
    monkeypatch.delattr("tilemac.transport.udp.Socket")
    with pytest.raises(ValueError, match=cause):
        tm.open(text)
