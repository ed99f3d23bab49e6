"""Writing a command's outputs so that a failure loses nothing."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from ..tools.output import replacing as replacing


def check_distinct(source: Path, output: Path) -> None:
    """Refuse an output that would take the place of what it is made from."""
    if output.expanduser().is_file() and output.expanduser().samefile(source.expanduser()):
        raise ValueError(f"the output would overwrite the input, {source}; give it another name")


def output_folder(path: Path) -> Path:
    """The folder that --output names, which need not exist yet."""
    path = path.expanduser()
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, and --output needs a folder")
    return path


def write_all(folder: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """Write files that belong together. None takes its place until all are complete."""
    paths = [folder / name for name in contents]
    with contextlib.ExitStack() as together:
        for path, content in zip(paths, contents.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = together.enter_context(replacing(path))
            file.write(content)
            file.flush()
    return paths
