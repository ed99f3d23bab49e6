"""TFLite models, computed as LiteRT's reference kernels compute them."""

from pathlib import Path

from ..importer import Importer
from ..units import Replacements


def read(path: Path, units: Replacements | None = None) -> Importer:
    """The model in this file."""
    # The host's kernels are in this package too, and need none of the extra's packages.
    from .importer import TFLiteImporter

    return TFLiteImporter(path, units)
