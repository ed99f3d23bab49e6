import io
import json
import pickle

import numpy as np
import pytest

import tilemac as tm

A = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
B = np.arange(8, dtype=np.int8).reshape(4, 2)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.fixture
def matmul(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEMAC_DEVICE", "model")

    def run(a, *options, output="c.npy"):
        (tmp_path / "[a] é.npy").write_bytes(a)
        np.save("b.npy", B)
        return cli("matmul", "[a] é.npy", "b.npy", "-o", output, *options)

    return run


@pytest.mark.parametrize("a", [A, np.asfortranarray(A), A.astype(">i4"), A[0], A[:0], A / 4])
def test_multiplies_what_numpy_saves(matmul, a):
    run = matmul(saved(a), "--json")
    assert run.status == 0
    np.testing.assert_array_equal(np.load("c.npy"), a @ B.astype(int))
    assert json.loads(run.out)["shape"] == list((a @ B).shape)


def test_on_the_rtl_with_a_bias(matmul):
    np.save("bias.npy", np.array([1000, -1000], np.int32))
    run = matmul(saved(A), "--bias=bias.npy", "--device=sim", "--config=tiny", output="result")
    np.testing.assert_array_equal(np.load("result"), A.astype(int) @ B + [1000, -1000])
    assert "utilization" in run.out


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (saved(A)[:-1], [], "[a] é.npy is truncated: int8 of shape (3, 4) takes 12 bytes"),
        (saved(A)[:30], [], "truncated or damaged header"),
        (saved(A)[:3], [], "truncated or damaged header"),
        (saved(A).replace(b"(3, 4), }   ", b"(9999999,9)}"), [], "is truncated"),
        (b"", [], "is empty"),
        (b"1,2\n3,4\n", [], "not a .npy file"),
        (pickle.dumps(A), [], "is a pickle"),
        (saved(A.astype(object)), [], "pickled Python objects"),
        (saved(A, np.savez)[:-9], [], "is truncated, or not a .npz archive"),
        (saved(A.astype(complex)), [], "complex128"),
        (saved(A.T), [], "(4, 3)"),
        (saved(A), ["--bias=nothing.npy"], "nothing.npy: No such file"),
        (saved(A), ["--device=gpu"], "unknown device 'gpu'"),
        (saved(A), ["--config=huge"], "unknown preset 'huge'"),
        (saved(A / 2), ["--precision=low"], "'low'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_named_and_keeps_the_old_output(matmul, tmp_path, content, options, message):
    (tmp_path / "c.npy").write_text("precious")
    run = matmul(content, *options)
    assert (run.status, run.out) == (1, "")
    assert message in run.err
    assert (tmp_path / "c.npy").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 3


def test_ctrl_c_keeps_the_old_output(matmul, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    (tmp_path / "c.npy").write_text("precious")
    monkeypatch.setattr(tm.Device, "matmul", interrupt)
    assert matmul(saved(A)).status == 130
    assert (tmp_path / "c.npy").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("output", ["missing/c.npy", "."])
def test_an_output_that_cannot_be_written_is_named_before_the_work(matmul, output):
    run = matmul(saved(A), "--device=gpu", output=output)
    assert run.status == 1
    assert f" {output}: " in run.err


def test_the_output_may_be_a_link_to_an_input_and_keeps_its_mode(matmul, tmp_path):
    (tmp_path / "b.npy").touch(0o600)
    (tmp_path / "c.npy").symlink_to("b.npy")
    assert matmul(saved(A)).status == 0
    np.testing.assert_array_equal(np.load("b.npy"), A.astype(int) @ B)
    assert (tmp_path / "b.npy").stat().st_mode & 0o777 == 0o600
