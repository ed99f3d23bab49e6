"""Writing a command's outputs so that a failure loses nothing."""

from pathlib import Path

from ..tools.output import replacing as replacing


def check_distinct(source: Path, output: Path) -> None:
    """Refuse an output that would take the place of what it is made from."""
    if output.expanduser().is_file() and output.expanduser().samefile(source.expanduser()):
        raise ValueError(f"the output would overwrite the input, {source}; give it another name")
