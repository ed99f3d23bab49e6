"""Noticing hardware that was built from other sources than those installed."""

import warnings

from tilemac_build.sources import source_hash
from tilemac_spec.registers import HOST, INTERFACE_VERSION, MAGIC_WORD

from .base import Transport


class OtherSourcesWarning(UserWarning):
    """The gateware speaks this driver's interface, but may lack a fix or an edit made since."""


def warn_of_other_sources(transport: Transport, remedy: str) -> None:
    """Warn of a different hash. What is no tilemac of this version, the driver refuses itself."""
    names = ("magic", "version", "source_hash")
    magic, version, theirs = transport.read([HOST[name].address for name in names])
    if (magic, version) == (MAGIC_WORD, INTERFACE_VERSION) and theirs != (ours := source_hash()):
        warnings.warn(
            f"the bitstream in {transport.uri} was built from other sources ({theirs:08x}) than "
            f"this tilemac's ({ours:08x}). {remedy}",
            OtherSourcesWarning,
            stacklevel=2,
        )
