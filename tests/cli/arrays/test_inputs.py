"""What a model is fed from each kind of file."""

import gzip
import json
import os
import pickle
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from PIL import Image

ROWS = np.arange(1, 9, dtype=np.float32).reshape(2, 4) / 4


@pytest.fixture
def picture(rng):
    pixels = rng.integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(pixels).save("p.png")
    return pixels


@pytest.mark.parametrize(
    ("type", "shape"),
    [
        ("float[n, 4]", (2, 4)),
        ("float[1, a, b]", (1, 2, 4)),
        ("float[1, 2, 4, 1]", (1, 2, 4, 1)),
        ("float[n, 2, 2]", (2, 2, 2)),
        ("float[1, 4]", (2, 1, 4)),
    ],
)
def test_a_table_is_the_input_or_its_batch_or_a_run_a_row(fed, type, shape):
    np.savetxt("x.csv", ROWS, delimiter=",")
    np.testing.assert_array_equal(fed(type, "x.csv")[0], ROWS.reshape(shape), strict=True)


def test_a_table_is_never_rearranged_to_fit(fed):
    np.savetxt("x.csv", ROWS, delimiter=",")
    assert "x.csv has 2 x 4 numbers, which do not fit" in fed("float[4, 2]", "x.csv")[1]


@pytest.mark.parametrize("name", ["x.csv", "x.txt", "iris.data"])
def test_text_whose_length_fits_is_not_raw(fed, name):
    Path(name).write_text("5.1,3.5,1.4,0.2\n4.9,3.0,1.4,0.2\n")
    assert fed("float[n, 4]", name)[0][:, 0] == pytest.approx([5.1, 4.9])


@pytest.mark.parametrize(
    "start", [b"\x80\x04", b"PK", b"BM", b"\xff\xd8\xff", b"RIFF", b"1,2\n", b"2" * 32]
)
def test_raw_values_may_begin_as_another_format_does(fed, start):
    Path("x.bin").write_bytes(data := start.ljust(32, b"\1"))
    values, said = fed("uint8[32]", "x.bin", scale=0.5)
    assert (values.tobytes(), said) == (data, "")


def test_a_pipe(fed):
    reader, writer = os.pipe()
    os.write(writer, ROWS.tobytes())
    os.close(writer)
    assert np.array_equal(fed("float[n, 4]", f"/dev/fd/{reader}")[0], ROWS)
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.xlsx", b"PK\x03\x04" + bytes(40), "is a spreadsheet; save its sheet as CSV"),
        ("x.csv", b"<!DOCTYPE html><p>1,2", "is a web page"),
        ("x.bin", gzip.compress(b"1,2"), "is compressed"),
        ("x.bin", pickle.dumps(ROWS), "is a pickle"),
        ("x.bin", json.dumps(ROWS.tolist()).encode(), "is JSON"),
        ("x.bin", b"GIF89a" + bytes(10), "is an image, but neither PNG nor JPEG"),
        ("x.MP3", bytes(16), "is sound or video, but not WAV"),
        ("x.png", bytes(16), "is not a PNG or JPEG image"),
        ("x.wav", bytes(16), "is damaged, or not a WAV file"),
        ("x.npz", bytes(16), "is truncated, or not a .npz archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_by_name(fed, name, data, message):
    Path(name).write_bytes(data)
    assert f"{name} {message}" in fed("uint8[n, 4, 4, 3]" if "png" in name else "uint8[n]", name)[1]


def test_real_values_are_quantised_and_the_command_says_so(fed):
    np.save("x.npy", np.array([-1, 0.25, 0.75, 60]))
    values, said = fed("int8[4]", "x.npy", scale=0.5, zero=3)
    assert (values.dtype, values.tolist()) == (np.int8, [1, 3, 5, 123])
    assert "quantised to int8 with the scale 0.5 and the zero point 3" in said
    assert "warning" not in said


def test_whole_numbers_in_a_table_are_real_values_too(fed):
    Path("x.csv").write_text("1,2\n")
    assert fed("int8[2]", "x.csv", scale=0.5, zero=3)[0].tolist() == [5, 7]


@pytest.mark.parametrize("count", [2, 3])
def test_a_warning_if_over_one_value_in_a_hundred_clamps(fed, count):
    np.save("x.npy", np.float32([-np.inf] + [999] * (count - 1) + [0] * (200 - count)))
    values, said = fed("uint8[200]", "x.npy", scale=1, zero=9)
    assert values[:2].tolist() == [0, 255]
    assert ("warning: x.npy: 1.5% of its values clamp" in said) == (count == 3)
    assert ("holds -9 to 246" in said) == (count == 3)


@pytest.mark.parametrize(
    ("array", "type", "scale", "message"),
    [
        ([np.nan, 1], "int8[2]", 1, "holds NaN"),
        ([1, 2], "int8[2]", 1, "must be int8, not int64; save quantised values as int8"),
        ([1, 2.5], "int64[2]", None, "cannot hold 2.5"),
        ([1, 300], "uint8[2]", None, "cannot hold 300"),
        ([1, 1e300], "float[2]", None, "cannot hold 1e+300"),
    ],
)
def test_values_that_would_change_are_refused(fed, array, type, scale, message):
    np.save("x.npy", array)
    values, said = fed(type, "x.npy", scale=scale)
    assert values is None and message in said


def test_another_dtype_that_holds_the_same_values(fed):
    np.save("x.npy", ROWS.astype(np.float64))
    values, said = fed("float[2, 4]", "x.npy")
    assert np.array_equal(values, ROWS) and "converted from float64 to float32" in said


def test_an_archive_gives_the_named_array_or_its_only_one(fed):
    np.savez_compressed("one.npz", ROWS)
    np.savez("named.npz", x=ROWS, other=-ROWS)
    np.savez("two.npz", a=-ROWS, b=ROWS)
    assert np.array_equal(fed("float[2, 4]", "one.npz", "named.npz", "two.npz:b")[0], [ROWS] * 3)
    assert "none named 'x'; choose one, as in two.npz:a" in fed("float[2, 4]", "two.npz")[1]


def test_one_archive_for_several_inputs(cli):
    text = "g (float[2, 4] a, float[2, 4] b, float[1] c) => (float[2, 4] y)"
    text += "{ d = Sub(a, b) y = Mul(d, c) }"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text), "m.onnx")
    np.savez("x.npz", b=ROWS, a=3 * ROWS)
    Path("c.csv").write_text("2")
    assert cli("run", "m.onnx", "x.npz", "c.csv", "-o", "y.csv").status == 0
    assert np.array_equal(np.loadtxt("y.csv", delimiter=","), 4 * ROWS)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_sound_runs_from_minus_one_to_one(fed, subtype):
    soundfile.write("x.wav", samples := [0, 0.5, -0.25, -1], 8000, subtype)
    values, said = fed("float[batch, frames]", "x.wav")
    assert values.tolist() == [samples] and "at 8,000 Hz" in said


def test_sixteen_bit_stereo(fed):
    frames = np.array([[1, -2], [300, -32768], [5, 6]], "<i2")
    with wave.open("x.wav", "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(frames.tobytes())
    assert np.array_equal(fed("int16[n, 2]", "x.wav")[0], frames)
    assert np.array_equal(fed("float[1, 2, n]", "x.wav")[0], [frames.T / 32768])
    assert "3 x 2 samples (frames x channels), which do not fit" in fed("float[a, b]", "x.wav")[1]


def test_an_image_in_the_inputs_dtype_passes_unchanged(fed, picture):
    assert np.array_equal(fed("uint8[1, 6, 8, 3]", "p.png", scale=0.01, zero=128)[0], [picture])


def test_an_image_with_channels_first_and_normalised(fed, picture):
    values, said = fed("float[n, 3, h, w]", "p.png", "--mean=10,20,30", "--std=2")
    assert np.array_equal(values, [((picture - [10, 20, 30]) / 2).transpose(2, 0, 1)])
    assert "NCHW" in said


def test_an_image_is_resized_and_then_quantised(fed, picture):
    small = np.asarray(Image.fromarray(picture).resize((2, 5), Image.Resampling.BILINEAR))
    values, said = fed("int8[1, 5, 2, 3]", "p.png", "--std=255", scale=1 / 255, zero=-128)
    assert np.array_equal(values, [small.astype(int) - 128]) and "warning" not in said
    assert "clamp" in fed("int8[1, 5, 2, 3]", "p.png", scale=1 / 255, zero=-128)[1]


@pytest.mark.parametrize("type", ["uint8[1, 6, 8, 1]", "uint8[n, 1, 6, 8]", "uint8[n, 6, 8]"])
def test_colour_for_a_grey_input(fed, picture, type):
    luma = picture @ [0.299, 0.587, 0.114]
    assert np.abs(fed(type, "p.png")[0].reshape(6, 8) - luma).max() < 0.51


def test_sixteen_bit_grey_is_scaled_and_not_clipped(fed):
    Image.fromarray(np.uint16([[0, 257], [100 * 257, 65535]])).save("p.png")
    assert fed("uint8[2, 2]", "p.png")[0].tolist() == [[0, 1], [100, 255]]


def test_a_photograph_is_turned_upright(fed):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 200
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(pixels).save("photo", "JPEG", exif=exif)
    values, _ = fed("float[1, h, w, 3]", "photo")
    np.testing.assert_allclose(values, [np.rot90(pixels, -1)], atol=2)


@pytest.mark.parametrize(
    ("type", "options", "message"),
    [
        ("float[1, 144]", [], "is not plainly one image"),
        ("float[1, 3, 8, 3]", [], "is not plainly one image"),
        ("float[1, 6, 8, 3]", ["--mean=1,2"], "one value, or one for each channel"),
        ("float[1, 6, 8, 3]", ["--std=0"], "--std must be above 0"),
        ("float[1, 6, 8, 3]", ["--mean=grey"], "--mean takes numbers"),
        ("float[1, 6, 8, 3]", ["--mean=0.485", "--std=0.229"], "multiply them by 255"),
    ],
)
def test_mistakes_with_an_image(fed, picture, type, options, message):
    assert message in fed(type, "p.png", *options)[1]


def test_a_mean_with_no_image_is_not_ignored(fed):
    np.save("x.npy", ROWS)
    assert "no input is one" in fed("float[2, 4]", "x.npy", "--mean=3")[1]
