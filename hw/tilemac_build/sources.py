"""A digest of the accelerator's sources, which a driver can take without importing them."""

from . import cache
from .tools import package_folder

#: Layers around the accelerator. An edit to them does not change what the driver talks to.
_OUTER_LAYERS = ("boards", "hls", "soc")


def source_digest() -> str:
    """A digest of the spec's and the accelerator's sources as they are on the disk now."""
    gateware, spec = package_folder("tilemac_hw"), package_folder("tilemac_spec")
    names = sorted(path.relative_to(gateware).as_posix() for path in cache.source_files(gateware))
    names = [name for name in names if name.partition("/")[0] not in _OUTER_LAYERS]
    return cache.digest(spec, *names, *(gateware / name for name in names))


def source_hash() -> int:
    """The 32 bits of `source_digest` that the gateware carries in a register."""
    return int(source_digest()[:8], 16)
