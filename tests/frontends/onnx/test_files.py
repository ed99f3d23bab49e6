"""Files that are damaged or hostile, and models that cannot run."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tilemac as tm
from tilemac import onnx_backend

from .graphs import Graph, assert_agrees, floats, load

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.fixture
def graph(rng):
    made = Graph()
    made.MatMul(made.input(floats(rng, 2, 6)), floats(rng, 6, 8))
    return made


@pytest.fixture
def external(graph, tmp_path):
    """Saves model/net.onnx, whose weights are said to be at `location`, and model/weights.bin."""

    def save(location="weights.bin", **entries):
        model, folder = graph.model(), tmp_path / "model"
        folder.mkdir()
        (tensor,) = model.graph.initializer
        for place in folder, tmp_path:
            (place / "weights.bin").write_bytes(tensor.raw_data)
        entries = {"location": location, "length": len(tensor.raw_data)} | entries
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "net.onnx").write_bytes(model.SerializeToString())
        return folder / "net.onnx"

    return save


def test_a_file_cut_anywhere_is_called_truncated(graph, device, tmp_path):
    whole, path = graph.model().SerializeToString(), tmp_path / "cut.onnx"
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.onnx is truncated"):
            tm.load_model(path, device=device)


def test_a_damaged_byte_gives_a_clear_error_or_none(graph, rng, device, tmp_path):
    graph.rounded(
        graph.MaxPool(graph.rounded(graph.Reshape("MatMul_0", [1, 1, 4, 4])), kernel_shape=[2, 2])
    )
    whole, path = graph.model().SerializeToString(), tmp_path / "damaged.onnx"
    for at in rng.permutation(len(whole))[:250]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            tm.load_model(path, device=device)
        except (ValueError, tm.CompileError) as error:
            assert "damaged.onnx" in str(error)


def test_lfs_pointers(external, device):
    path = external()
    path.with_name("weights.bin").write_bytes(POINTER)
    with pytest.raises(ValueError, match=r"'weights\.bin', which is a Git LFS pointer"):
        tm.load_model(path, device=device)
    path.write_bytes(POINTER)
    with pytest.raises(ValueError, match=r"net\.onnx is a Git LFS pointer"):
        tm.load_model(path, device=device)


def test_external_data_as_onnx_writes_it(graph, rng, device, tmp_path, monkeypatch):
    graph.Add("MatMul_0", graph.Constant(value=numpy_helper.from_array(floats(rng, 8))))
    options = {"size_threshold": 0, "convert_attribute": True, "location": "data"}
    onnx.save(graph.model(), tmp_path / "net.onnx", save_as_external_data=True, **options)
    monkeypatch.chdir(tmp_path)
    assert_agrees(tm.load_model("net.onnx", device=device), graph.model(), graph.feeds)
    with pytest.raises(ValueError, match="in an external file that was not loaded"):
        onnx_backend.prepare(onnx.load("net.onnx", load_external_data=False), device)


@pytest.mark.parametrize(
    "location",
    ["../weights.bin", "..\\weights.bin", "a/../../weights.bin", "{}/weights.bin", "C:\\w"],
)
def test_external_data_outside_the_folder(location, external, device, tmp_path):
    with pytest.raises(ValueError, match="outside the model's folder"):
        tm.load_model(external(location.format(tmp_path)), device=device)


@pytest.mark.parametrize(
    ("location", "target"), [("link", "../weights.bin"), ("link/weights.bin", "..")]
)
def test_a_link_that_leaves_the_folder(location, target, external, device):
    path = external(location)
    path.with_name("link").symlink_to(target)
    with pytest.raises(ValueError, match="a symbolic link takes outside the model's folder"):
        tm.load_model(path, device=device)


def test_a_hubs_cache_of_links(graph, external, device, tmp_path):
    blobs, snapshot = external("net.data").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "net.onnx").symlink_to(blobs / "net.onnx")
    (snapshot / "net.data").symlink_to(blobs / "weights.bin")
    assert_agrees(tm.load_model(snapshot / "net.onnx", device=device), graph.model(), graph.feeds)


@pytest.mark.parametrize("shared", ["net.onnx", "weights.bin", "net.onnx weights.bin"])
def test_a_hubs_cache_with_shared_blobs(shared, graph, external, device, tmp_path):
    made, hub = external().parent, tmp_path / "hub"
    snapshot = hub / "models--a--b/snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    for name, digest in ("net.onnx", "91"), ("weights.bin", "c4"):
        own = hub / "models--a--b/blobs" / digest
        real = hub / "blobs" / digest / digest if name in shared else own
        for blob in own, real:
            blob.parent.mkdir(parents=True, exist_ok=True)
        (made / name).rename(real)
        if real != own:
            own.symlink_to(real)
        for folder in snapshot, made:
            (folder / name).symlink_to(own)
    assert_agrees(tm.load_model(snapshot / "net.onnx", device=device), graph.model(), graph.feeds)

    # The cache keeps the user's token beside `hub`.
    for outside in tmp_path / "token", hub / "notes":
        outside.write_bytes(bytes(192))
        (snapshot / "weights.bin").unlink()
        (snapshot / "weights.bin").symlink_to(outside)
        with pytest.raises(ValueError, match="a symbolic link takes outside the model's folder"):
            tm.load_model(snapshot / "net.onnx", device=device)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, "is missing; copy it along with the model"),
        ({"location": ""}, "not a file's name"),
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "loop"}, "cannot be followed|is missing"),
        ({"offset": 1}, "truncated: it has 192 bytes, and the tensor ends at 193"),
        ({"offset": -1}, "not a count"),
        ({"length": 100}, "the tensor 'c0' of shape .6, 8. cannot be read"),
    ],
)
def test_external_data_that_is_not_there(entries, cause, external, device):
    path = external(**entries)
    os.mkfifo(path.with_name("pipe"))
    path.with_name("loop").symlink_to("loop")
    with pytest.raises(ValueError, match=cause):
        tm.load_model(path, device=device)


def test_every_node_that_cannot_run_is_named_at_once(graph, device, tmp_path):
    x = graph.Attention("MatMul_0", domain="com.microsoft")
    graph.Relu(graph.Invented(graph.QLinearAdd(x, domain="com.microsoft")), x)
    with pytest.raises(tm.CompileError, match="has 4 nodes") as refused:
        load(graph.model(), tmp_path, device)
    assert all(f"'{node.name}'" in str(refused.value) for node in graph.nodes[1:])


def test_a_graph_that_makes_no_sense(graph, device, tmp_path):
    for inputs, cause in (
        (["x0", "y"], "uses 'y', which nothing makes"),
        (["MatMul_0"] * 2, "itself"),
    ):
        graph.nodes[0].input[:] = inputs
        with pytest.raises(ValueError, match=cause):
            load(graph.model(), tmp_path, device)


def test_sparse_weights_and_weights_listed_as_inputs(graph, device, tmp_path):
    graph.Add("MatMul_0", "sparse")
    model = graph.model()
    values, places = np.float32([5, 7]), np.int64([[0, 1], [1, 6]])
    parts = numpy_helper.from_array(values, "sparse"), numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 8]))
    model.graph.input.append(helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [6, 8]))
    network = load(model, tmp_path, device)
    assert [port.name for port in network.inputs] == ["x0"]
    assert_agrees(network, model, graph.feeds)


def test_a_host_node_that_fails_is_named(rng, device, tmp_path):
    graph = Graph()
    graph.Gather(floats(rng, 4, 2), graph.input(np.int64([9])))
    with pytest.raises(
        ValueError, match=r"Gather 'Gather_0' failed on .*out of data bounds, idx=9"
    ):
        load(graph.model(), tmp_path, device).run(graph.feeds)
