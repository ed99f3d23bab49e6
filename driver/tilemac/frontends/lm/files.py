"""A model's files: a folder of the user's, or one that the Hugging Face Hub's client fills."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils import tqdm

from tilemac_build import progress

from ...errors import TilemacError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
#: All that is read but the weights, which are fetched only once these have passed their checks.
DESCRIPTIONS = (
    *("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "chat_template.jinja"),
)
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")


class DownloadError(TilemacError, OSError):
    """A model's name is no folder, and the Hub did not give it."""


class _QuietBar(tqdm):
    """The client's progress, shown as tilemac's is: on a terminal, and only if it takes a while."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"delay": progress.DELAY_SECONDS, "leave": False}
        super().__init__(*args, **options | {"disable": not (sys.stderr and sys.stderr.isatty())})


def folder_of(model: str | os.PathLike[str], files: tuple[str, ...]) -> Path:
    """The folder that `model` names. For a name on the Hub, these files are fetched to it."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is given by its name or folder, not as {type(model).__name__}")
    if not os.fspath(model):
        raise ValueError("the model's name is empty")
    if (path := Path(model).expanduser()).is_dir():
        return path
    if path.exists():
        raise NotADirectoryError(f"{path} is a file; name the folder that holds config.json")
    if not (isinstance(model, str) and _HUB_NAME.fullmatch(model)):
        raise FileNotFoundError(f"there is no folder {path}")
    try:
        return Path(snapshot_download(model, allow_patterns=list(files), tqdm_class=_QuietBar))
    except Exception as error:  # Its HTTP library's errors have no base in common with its own.
        reason = " ".join(str(error).split())
        raise DownloadError(
            f"there is no folder {model}, and Hugging Face gave no model of that name: {reason}"
        ) from error


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    """The object in a file. An optional file that is absent holds an empty one."""
    if not path.exists():
        if optional:
            return {}
        raise FileNotFoundError(f"{path.parent} has no {path.name}, which a language model needs")
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError(f"{path} must hold a JSON object, not {type(contents).__name__}")
    return contents
