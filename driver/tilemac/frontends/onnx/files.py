"""Reading an ONNX file, and the external data in its folder."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

_LFS_MARK = b"version https://git-lfs"
_HUB_REPO = re.compile("(models|datasets|spaces)--")


def read_proto(path: Path) -> ModelProto:
    """The model, with every tensor's bytes inside it."""
    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ValueError(
            f"{path} is truncated or damaged: its {path.stat().st_size:,} bytes do not parse as "
            "an ONNX model; fetch or export it again"
        ) from None
    for tensor in external_tensors(proto):
        tensor.raw_data = _external_bytes(path, tensor)
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
    return proto


def external_tensors(proto: ModelProto) -> list[TensorProto]:
    """The tensors whose bytes are in other files, wherever in the model they stand."""
    tensors = [*_in_graph(proto.graph), *(t for f in proto.functions for t in _in_nodes(f.node))]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _in_graph(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (sparse.values, sparse.indices)
        for graph in (attribute.g, *attribute.graphs):
            yield from _in_graph(graph)


def _external_bytes(model: Path, tensor: TensorProto) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    keeps = f"{model} keeps the tensor {tensor.name!r} in {location!r}"
    numbers = entries.get("offset", "0"), entries.get("length", "0")
    if not isinstance(location, str) or not location or "\0" in location:
        raise ValueError(f"{keeps}, which is not a file's name")
    if not all(isinstance(number, str) and number.isdecimal() for number in numbers):
        raise ValueError(f"{keeps}, at an offset or a length that is not a count: {numbers}")
    offset, length = map(int, numbers)

    path = _locate(model, location, keeps)
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(len(_LFS_MARK)) == _LFS_MARK:
            raise ValueError(
                f"{keeps}, which is a Git LFS pointer; fetch the data with `git lfs pull`"
            )
        if offset + length > size:
            raise ValueError(
                f"{keeps}, which is truncated: it has {size:,} bytes, and the tensor ends at "
                f"{offset + length:,}"
            )
        file.seek(offset)
        return file.read(length if "length" in entries else -1)


def _locate(model: Path, location: str, keeps: str) -> Path:
    """The real file. A model is someone else's data, so it must not choose what we read."""
    advice = "external data must be in that folder or below it"
    # This reads both kinds of separator, so that a model means the same on every system.
    written = PureWindowsPath(location)
    folder = model.parent.resolve()
    if written.anchor:
        raise ValueError(f"{keeps}, an absolute path, outside the model's folder; {advice}")
    depth = 0
    for part in written.parts:
        depth += -1 if part == ".." else 1
        if depth < 0:
            raise ValueError(f"{keeps}, which is outside the model's folder; {advice}")

    path = folder.joinpath(*written.parts)
    try:
        real = path.resolve()
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{keeps}, which cannot be followed: {error}") from None
    is_beside = real.parent == model.resolve().parent
    if not is_beside and not any(map(real.is_relative_to, [folder, *_hub_blobs(model)])):
        raise ValueError(
            f"{keeps}, which a symbolic link takes outside the model's folder, to {real}; {advice}"
        )
    if not real.exists():
        raise ValueError(f"{keeps}, but {path} is missing; copy it along with the model")
    if not real.is_file():
        raise ValueError(f"{keeps}, which is not a regular file")
    return real


def _hub_blobs(model: Path) -> Iterator[Path]:
    """Where the links of a Hugging Face cache lead, if the model is in one.

    A snapshot's files are in REPO/blobs, or in blobs/XX beside the cache's repositories.
    """
    real = model.resolve()
    if real.parent.parent.name == "blobs":
        yield real.parent.parent
    for folder in (*model.parent.resolve().parents, real.parent):
        if folder.name in ("snapshots", "blobs") and _HUB_REPO.match(folder.parent.name):
            yield from (folder.parent / "blobs", folder.parent.parent / "blobs")
