"""What `-o` writes, and that every command reads arrays alike."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tilemac.cli.arrays.reading import read_array
from tilemac.cli.arrays.writing import write_arrays


@pytest.fixture(autouse=True)
def operands(folder):
    Path("a.csv").write_text("x;y\n1;2\n3;-4\n")
    np.savez("b.npz", b=np.int8([[5, 6], [7, 8]]))


def test_matmul_writes_csv(cli):
    Path("bias.csv").write_text("100,200\n")
    assert cli("matmul", "a.csv", "b.npz", "--bias=bias.csv", "-o", "c.CSV").status == 0
    assert Path("c.CSV").read_text() == "119,222\n87,186\n"


def test_matmul_of_a_grey_image_writes_npz(cli):
    Image.fromarray(np.uint8([[1, 0], [0, 255]])).save("a.png")
    assert cli("matmul", "a.png", "b.npz", "-o", "c.npz").status == 0
    with np.load("c.npz") as saved:
        np.testing.assert_equal(dict(saved), {"c": [[5, 6], [7 * 255, 8 * 255]]})


@pytest.mark.parametrize("name", ["c.xlsx", "c.png", "c.json"])
def test_a_format_that_cannot_be_written_is_refused_before_the_work(cli, name):
    assert f"cannot write {name}" in cli("matmul", "a.csv", "b.npz", "-o", name, "--device=?").err
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "?"])
def test_text_reads_back_as_the_same_values(rng, name, dtype):
    array = rng.integers(0, 256, (3, 2, 40), np.uint8)
    array = array > 128 if dtype == "?" else array.view(dtype)
    with Path(name).open("wb") as file:
        write_arrays(file, Path(name), {"y": array})
    np.testing.assert_array_equal(read_array(Path(name)).astype(dtype), array.reshape(6, -1))


def test_debug_reads_the_same_formats(cli):
    ran = cli("debug", "a.csv", "b.npz", "-x", "continue")
    assert ran.status == 0 and "shape (2, 2)" in ran.out
