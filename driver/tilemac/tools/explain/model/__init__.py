"""A whole model, a saved program or one token of a language model, as a page of layers.

`network` and `language` each run one kind, and `figures` is what they have in common.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from tilemac_spec.config import Config

from ....loading import language_models
from ....runtime import opening
from ....runtime.device import Device
from .. import document
from ..explanation import Explanation
from . import network

_FILE_SUFFIXES = (".onnx", ".tflite", ".tmc")
_PROMPT = "Once upon a time"


def explain_model(
    source: str,
    keep: Callable[[Device], Device],
    uri: str | None,
    config: Config | None,
    *,
    precision: str | None = None,
    prompt: str | None = None,
) -> Explanation:
    """`source` is a file, or a language model's folder or name. `keep` is given the device."""
    path = Path(source).expanduser()
    is_file = path.is_file() or (not path.is_dir() and path.suffix.lower() in _FILE_SUFFIXES)
    if is_file and prompt is not None:
        raise ValueError(f"--prompt is for a language model's name or folder, not for {path.name}")
    if not is_file and precision is not None:
        raise ValueError("--precision is for a model's file; a language model runs in int8")
    devices = []

    def open_device() -> Device:
        plain = is_file or config is not None
        opened = opening.open(uri, config=config) if plain else opening.open_with_float_lanes(uri)
        devices.append(keep(opened))
        return opened

    if is_file:
        data = network.measure(path, open_device, precision)
    else:
        model = language_models().load(source, open_device)
        # It needs the extra, which the line above has asked for.
        from . import language

        data = language.measure(model, _PROMPT if prompt is None else prompt)

    # A page gets passed around, so it leaves out the folders and the device's address.
    [device] = devices
    name = path.resolve().name if path.exists() else source
    data |= {"name": name, "config": dataclasses.asdict(device.config)}
    data["device"] = device.uri.partition(":")[0].partition("?")[0]
    whole, layers = data["whole"], len(data["layers"])
    cycles = f"{'' if data['measured'] else 'an estimated '}{whole['cycles']:,} cycles"
    what = f"{'a token of ' * (data['token'] is not None)}{name}"
    summary = f"{what}, {layers:,} layer{'s' * (layers != 1)} in {cycles}"
    return Explanation(document.render("model.html", "model.css", ["model.js"], data), summary)
