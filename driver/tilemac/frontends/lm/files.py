"""A model's files: a folder of the user's, or one that the Hugging Face Hub's client fills."""

import json
import os
import re
from pathlib import Path
from typing import Any

import huggingface_hub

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
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=list(files)))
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
