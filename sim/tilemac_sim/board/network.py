"""A simulated board's only neighbour on its Ethernet: a host that speaks ARP, IPv4 and UDP."""

import struct
from ipaddress import IPv4Address

from tilemac.errors import DeviceFault
from tilemac_hw.soc.ethernet.interface import RMII_MHZ
from tilemac_spec.datagram import PORT

from .phy import Phy
from .simulation import Simulation

#: These exist only on the simulated wire. RFC 5737 keeps them for examples.
BOARD_IP, HOST_IP = IPv4Address("192.0.2.2"), IPv4Address("192.0.2.1")
HOST_MAC = bytes.fromhex("020000000001")
#: A longer payload would go in fragments, which a board does not put together.
LONGEST_PAYLOAD = 1472

_EVERYONE = b"\xff" * 6
_IP, _ARP = b"\x08\x00", b"\x08\x06"
#: Ethernet and IPv4, and the lengths of their addresses. The operation follows.
_ARP_REQUEST, _ARP_REPLY = (struct.pack("!HHBBH", 1, 0x0800, 6, 4, op) for op in (1, 2))
_IP_HEADER, _UDP_HEADER = struct.Struct("!BBHHHBBH4s4s"), struct.Struct("!4H")
_UDP = 17


class Network:
    """UDP to a board and back. Packets wait until the board has answered ARP."""

    def __init__(self, board: Simulation, clock_mhz: float) -> None:
        self.board, self.phy = board, Phy(board, clock_mhz, int(BOARD_IP))
        #: What ARP found, if it has.
        self.board_mac: bytes | None = None
        self._unaddressed: list[bytes] = []

    @property
    def asleep(self) -> bool:
        """Whether nothing more will happen until a packet comes."""
        return self.board.asleep and not self.phy.backlog

    def send(
        self, payload: bytes, source_port: int, *, ip: IPv4Address = BOARD_IP, port: int = PORT
    ) -> None:
        """Send a UDP packet to the board's MAC address."""
        udp = _UDP_HEADER.pack(source_port, port, _UDP_HEADER.size + len(payload), 0) + payload
        fields = [0x45, 0, _IP_HEADER.size + len(udp), 0, 0x4000, 64, _UDP]
        ends = HOST_IP.packed, ip.packed
        checksum = _checksum(_IP_HEADER.pack(*fields, 0, *ends))
        packet = _IP_HEADER.pack(*fields, checksum, *ends) + udp
        if self.board_mac is None:
            self._unaddressed.append(packet)
            self.ask_for(BOARD_IP)
        else:
            self.phy.send(self.board_mac + HOST_MAC + _IP + packet)

    def ask_for(self, ip: IPv4Address) -> None:
        """Send an ARP request."""
        body = _ARP_REQUEST + HOST_MAC + HOST_IP.packed + bytes(6) + ip.packed
        self.phy.send(_EVERYONE + HOST_MAC + _ARP + body)

    def run(self, seconds: float) -> list[tuple[bytes, int]]:
        """The payloads that the board sends in this time, each with the port that it is for."""
        payloads = []
        for frame in self.phy.run(round(seconds * RMII_MHZ * 1e6)):
            sender, body = frame[6:12], frame[14:]
            arp_reply = _ARP_REPLY + sender + BOARD_IP.packed + HOST_MAC + HOST_IP.packed
            if frame.startswith(HOST_MAC + sender + _ARP + arp_reply):
                self.board_mac = sender
                while self._unaddressed:
                    self.phy.send(sender + HOST_MAC + _IP + self._unaddressed.pop(0))
            elif frame.startswith(HOST_MAC + sender + _IP) and (found := _udp_payload(body)):
                payloads.append(found)
            else:
                raise DeviceFault(f"the virtual board sent what a host would drop: {frame.hex()}")
        return payloads


def _checksum(header: bytes) -> int:
    """RFC 1071's. It is 0 for a header that holds its own."""
    return -int.from_bytes(header, "big") % 0xFFFF


def _udp_payload(packet: bytes) -> tuple[bytes, int] | None:
    version, _, total, _, _, _, protocol, _, *ends = _IP_HEADER.unpack_from(packet)
    source_port, port, length, checksum = _UDP_HEADER.unpack_from(packet, _IP_HEADER.size)
    found = version, protocol, ends, source_port, checksum, _checksum(packet[: _IP_HEADER.size])
    if found != (0x45, _UDP, [BOARD_IP.packed, HOST_IP.packed], PORT, 0, 0):
        return None
    whole = total == _IP_HEADER.size + length <= len(packet)
    return (packet[_IP_HEADER.size + _UDP_HEADER.size : total], port) if whole else None
