"""Tests of a freshly loaded board. Each gives a sentence on what passed, or raises."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tilemac_spec.config import Config

from ...errors import DeviceFault, DeviceNotFound
from ...runtime.opening import open as open_device
from ...transport.link.line import SILENCE_SECONDS
from ...transport.serial.line import SerialLine

#: The bring-up design has little room for a host whose clock is faster than its own.
_ECHO_BYTES = 64


def self_test(uri: str, config: Config | None) -> str:
    """Run products that use every MAC, and compare them with NumPy's."""
    with open_device(uri, config=config) as device:
        rows, cols = device.config.rows, device.config.cols
        for a, b in _operands(rows, cols):
            wrong = device.matmul(a, b) != a.astype(np.int64) @ b
            if wrong.any():
                raise DeviceFault(
                    f"the self-test failed: {wrong.sum()} of the {wrong.size} elements of a "
                    f"product of {a.dtype} {a.shape} and {b.dtype} {b.shape} are wrong. The link "
                    "checks every byte, so suspect timing, power or the layout: try a lower "
                    "--clock, another USB socket, or another --seed."
                )
    return f"The self-test passed: products on the {rows} x {cols} array are exact."


def _operands(rows: int, cols: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    m, k, n = 19, 2 * rows + 3, 2 * cols + 1
    yield rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (k, n), np.int8)
    yield rng.integers(0, 256, (3, k), np.uint8), rng.integers(-128, 128, (k, cols), np.int8)
    # The largest magnitudes make the longest carries.
    extremes = np.array([-128, 127], np.int8)
    yield rng.choice(extremes, (m, rows)), rng.choice(extremes, (rows, cols))


def echo_test(port: str, baud: int) -> str:
    """Send every value of a byte to the bring-up design, and expect each back."""
    with contextlib.closing(SerialLine(port, baud)) as line:
        # Programming wiggles the pins, which can leave a few bytes behind.
        _listen(line, _ECHO_BYTES, seconds=0.1)
        for start in range(0, 256, _ECHO_BYTES):
            sent = bytes(range(start, start + _ECHO_BYTES))
            line.send(sent)
            heard = _listen(line, len(sent), SILENCE_SECONDS)
            if not heard:
                raise DeviceNotFound(
                    f"the echo test failed: {port} is silent. If no LED blinks, the clock or the "
                    "reset is wrong; if one does, the port or the UART's pins are."
                )
            if heard != sent:
                raise DeviceFault(
                    f"the echo test failed: sent {sent.hex()}, and {port} answered {heard.hex()}. "
                    f"The adapter may not manage {baud} baud, or the board's clock is not what its "
                    "platform says."
                )
    return f"The echo test passed: the clock, the pins and {baud} baud all work."


def _listen(line: SerialLine, count: int, seconds: float) -> bytes:
    heard = b""
    while len(heard) < count and seconds > 0:
        data, waited = line.receive()
        heard, seconds = heard + data, seconds - waited
    return heard
