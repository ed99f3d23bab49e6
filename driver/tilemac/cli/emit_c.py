"""`tilemac compile --emit c`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilemac_spec.config import Config

from ..loading import read_model
from ..saved.listing import config_name
from ..saved.models import save_model
from ..tools.emit_c import edges, layout, source
from . import files, report


def emit_c(
    path: Path,
    shapes: Mapping[str, tuple[int, ...]],
    config: Config,
    output: Path,
    *,
    name: str | None,
    int8: bool,
    as_json: bool,
) -> None:
    """Write a model's header and source into a folder, and say what they hold."""
    name = source.name_for(path.stem) if name is None else source.check_name(name)
    output = files.output_folder(output)
    for suffix in ".h", ".c":
        _check_ours(output / f"{name}{suffix}")
    importer = read_model(path)
    saved = save_model(importer, shapes, [], int8=int8)
    model = edges.whole(saved, ties_to_even=importer.reference == "onnxruntime")
    placed = layout.lay_out(model, config)
    paths = files.write_all(output, source.files(name, model, placed, config))

    ports = {"inputs": model.inputs, "outputs": model.outputs}
    described = {kind: list(map(_described, group)) for kind, group in ports.items()}
    result = {"output": output, "kind": "model", "configs": [config_name(config)]}
    result |= {"format": source.FORMAT, "name": name, "files": paths, **described}
    result |= {"image_bytes": len(placed.image), "arena_bytes": placed.arena_bytes}
    result |= {"has_state": bool(model.states), "estimated_cycles": placed.estimated_cycles}

    rows = [("wrote", str(it)) for it in paths]
    rows += [("function", f"{name}_run"), ("commands for", config_name(config))]
    rows += [("image", f"{len(placed.image):,} bytes"), ("arena", f"{placed.arena_bytes:,} bytes")]
    rows += [("state", f"yes; call {name}_reset first")] * bool(model.states)
    for kind, group in described.items():
        for n, it in enumerate(group):
            text = f"{it['name']!r}: {it['dtype']} of {tuple(it['shape'])}"
            scale = f", scale {it['scale']:g}, zero point {it['zero_point']}" if it["scale"] else ""
            rows.append((f"{kind[:-1]} {n}", text + scale))
    report.show(result, report.table(rows), as_json)


def _check_ours(path: Path) -> None:
    """The name may come from the model's file, and so be that of the user's own source."""
    if path.is_file():
        with path.open("rb") as file:
            if file.readline(len(source.BANNER) + 1).strip() != source.BANNER.strip().encode():
                raise ValueError(f"{path} is not a model that tilemac wrote; give another --name")


def _described(edge: edges.Edge) -> dict[str, Any]:
    found = {"name": edge.name, "shape": edge.tensor.shape, "dtype": source.dtype_of(edge).name}
    quantised = {"scale": edge.scale, "zero_point": edge.zero_point}
    return found | (quantised if edge.scale else dict.fromkeys(quantised))
