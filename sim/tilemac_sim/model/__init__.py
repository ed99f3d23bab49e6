"""The `model` device: a bit-exact NumPy model that runs the same command buffers, with no clock."""

from tilemac.transport import Transport, Uri
from tilemac.transport.uri import size
from tilemac_spec.config import Config
from tilemac_spec.memory import ADDRESS_BITS, PAGE_BYTES

from .transport import ModelTransport

DEFAULT_MEMORY_BYTES = 1 << 30


def connect(uri: Uri, config: Config | None = None) -> Transport:
    """Make a model of `config`. The URI's one option is `memory`."""
    if uri.target:
        raise ValueError(f"the model takes no target, so write 'model' and not {str(uri)!r}")
    options = uri.read_options(memory=size(PAGE_BYTES, 1 << ADDRESS_BITS, PAGE_BYTES))
    return ModelTransport(config or Config(), options.get("memory", DEFAULT_MEMORY_BYTES), str(uri))
