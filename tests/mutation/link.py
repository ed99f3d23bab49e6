"""Faults in a board's links, at both ends."""

from tests.mutation.mutant import Mutant, first

SOC, TRANSPORT = "hw/tilemac_hw/soc/", "driver/tilemac/transport/"
SESSION = "tests/transport/udp/test_session.py"
WRAP = first(SESSION, "old_packets_do_nothing_when_their_sequence_numbers_come_round_again")

MUTANTS = [
    Mutant(
        "link: a write is acknowledged before the memory has it",
        SOC + "bridge.py",
        '"take byte", at_end="drain"',
        '"take byte"',
        ("tests/hw/soc/test_bridge.py",),
    ),
    Mutant(
        "link: a board is open to both of its links at once",
        SOC + "bridge.py",
        "~opened | (opener != self.source)",
        "~opened",
        first(SESSION, "the_last_to_open_has_the_board_on_either_link"),
    ),
    Mutant(
        "link: a board takes an old datagram again",
        SOC + "ethernet/session.py",
        "requests & ours & newer",
        "requests & ours",
        WRAP,
    ),
    Mutant(
        "link: a late claim takes the board back",
        SOC + "ethernet/session.py",
        "now & claim & ours",
        "now & claim",
        first(SESSION, "all_that_an_earlier_host_sent_may_come_again"),
    ),
    Mutant(
        "link: a PHY whose clock has stopped holds up the serial port",
        SOC + "ethernet/port.py",
        "outward.i.ready | self.hurry",
        "outward.i.ready",
        first(SESSION, "the_serial_link_works_with_no_clock_from_the_phy"),
    ),
    Mutant(
        "link: the host takes an old datagram again",
        TRANSPORT + "udp/session.py",
        "is_newer(number, self._taken)",
        "number != self._taken",
        WRAP,
    ),
    Mutant(
        "link: a posted write stays with the host",
        TRANSPORT + "link/channel.py",
        "self._line.flush()",
        "pass",
        first(SESSION, "a_write_leaves_without_waiting_for_a_read"),
    ),
]
