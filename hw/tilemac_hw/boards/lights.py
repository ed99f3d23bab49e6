"""The LEDs that show a board's state, of those that it has."""

import contextlib
from typing import Any

from amaranth.build import ResourceError

#: Each light's colour on an RGB LED.
_COLOURS = {"heartbeat": "g", "busy": "b", "fault": "r"}


def request_lights(platform: Any) -> dict[str, Any]:
    """A port for each light that has one: the first three plain LEDs, or else an RGB LED's colours.

    Ask for these last, since an LED on a pin that is already in use is left out.
    """
    ports = {}
    for number, name in enumerate(_COLOURS):
        with contextlib.suppress(ResourceError):
            ports[name] = platform.request("led", number, dir="-")
    if not ports:
        with contextlib.suppress(ResourceError):
            led = platform.request("rgb_led", 0, dir="-")
            ports = {name: getattr(led, colour) for name, colour in _COLOURS.items()}
    return ports
