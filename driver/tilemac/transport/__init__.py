"""From a URI to a device's registers and memory."""

import importlib.metadata

from tilemac.errors import DeviceNotFound
from tilemac_spec.config import Config

from .base import Transport
from .uri import Uri

__all__ = ["Transport", "Uri", "connect"]

BACKENDS = "tilemac.backends"


def connect(uri: str, config: Config | None = None) -> Transport:
    """Open the device at `uri`. A back end that makes its device makes it to `config`."""
    parsed = Uri.parse(uri)
    backends = importlib.metadata.entry_points(group=BACKENDS)
    if not backends:
        raise DeviceNotFound("no back end is registered; install tilemac with pip")
    if parsed.scheme not in backends.names:
        raise ValueError(
            f"unknown device {parsed.scheme!r} in the URI {uri!r}; "
            f"the devices are {', '.join(sorted(backends.names))}"
        )
    return backends[parsed.scheme].load()(parsed, config)
