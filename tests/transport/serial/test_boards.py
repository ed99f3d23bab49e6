"""The built-in boards at their real clocks a bit, with the host's rate 2% off."""

import pytest

from tilemac_hw.boards.board import BOARDS, find_board

from .lines import Noise, SimulatedLine
from .test_link import check_product


@pytest.mark.boards
@pytest.mark.parametrize("error", [-0.02, 0.02])
@pytest.mark.parametrize("name", BOARDS)
def test_a_rate_2_percent_off_and_then_noise_too(name, error, rng):
    line = SimulatedLine(name, divisor=find_board(name).divisor, error=error)
    with line.device() as device:
        channel = device._driver.transport.channel
        check_product(device, rng, 9, 35, 18)
        assert channel.recoveries == 0
        line.outward, line.inward = Noise(0.002, 1), Noise(0.002, 2)
        check_product(device, rng, 9, 35, 18)
        assert channel.recoveries > 0
