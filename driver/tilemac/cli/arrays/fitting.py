"""Reading a file as the input of a model: in that input's layout, shape and dtype."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...frontends.importer import Port
from .. import report
from . import numpy_files, tables
from .formats import Format, Source

#: A warning is given if more than this share of an input's values clamp.
_CLAMPED_SHARE = 0.01
#: The numbers of channels that an image input may have, the likeliest first.
_CHANNELS = (3, 1, 4)


class Normalisation(NamedTuple):
    """An image's real values are (pixel - mean) / std, with one of each or one for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


def read_input(source: Source, port: Port, normalisation: Normalisation | None) -> list[np.ndarray]:
    """The port's array for each run. Only a table with a row for each run gives more than one."""
    path = source.path
    # A small mistake is left to the check of the shape, whose message says more.
    most = max(math.prod(_sizes(port)), 1 << 20) if port.is_fixed else None
    match source.format:
        case Format.RAW:
            return [_raw(source, port)]
        case Format.CSV:
            table = _converted(path, tables.read_table(source), port, untyped=True)
            return _table_runs(path, table, port)
        case Format.NPY:
            array = numpy_files.read_npy(source, most)
        case Format.NPZ:
            array = numpy_files.read_npz(source, port.name, most)
        case Format.WAV:
            array = _sound(source, port)
        case Format.IMAGE:
            array = _image(source, port, normalisation)
    return [_converted(path, array, port)]


def _sizes(port: Port) -> list[int]:
    """The port's shape, with -1 for each open size."""
    return [size if isinstance(size, int) else -1 for size in port.shape or ()]


def _raw(source: Source, port: Port) -> np.ndarray:
    path, size, shape = source.path, source.size, _sizes(port)
    if port.shape is None or shape.count(-1) > 1:
        raise ValueError(f"raw bytes, as in {path}, do not say the shape of {port}; give a .npy")
    unit = abs(math.prod(shape)) * port.dtype.itemsize
    if not (size and unit and size % unit == 0 if -1 in shape else size == unit):
        needed = f"a multiple of {unit:,}" if -1 in shape else f"{unit:,}"
        raise ValueError(
            f"{path} is not a .npy file, and as raw values its {size:,} bytes do not fit "
            f"the input {port}, which takes {needed}"
        )
    return np.frombuffer(source.stream.read(), port.dtype.newbyteorder("<")).reshape(shape)


def _with_unit_axes(array: np.ndarray, port: Port) -> np.ndarray | None:
    """The array with axes of size 1 added or dropped, if that makes it fit the port."""
    if port.shape is None:
        return array
    wanted = _sizes(port)
    for sizes in array.shape, [size for size in array.shape if size != 1]:
        # The last axes are tried first, which leaves the batch at 1.
        for axes in reversed(list(itertools.combinations(range(len(wanted)), len(sizes)))):
            placed = dict(zip(axes, sizes, strict=True))
            shape = [placed.get(axis, 1) for axis in range(len(wanted))]
            if all(want in (size, -1) for want, size in zip(wanted, shape, strict=True)):
                return array.reshape(shape)
    return None


def _table_runs(path: Path, table: np.ndarray, port: Port) -> list[np.ndarray]:
    """The table is the input, or each row is one flattened item of the batch, or one run."""
    (rows, columns), sizes = table.shape, _sizes(port)
    if sizes[:1] in ([-1], [rows]) and -1 not in sizes[1:] and math.prod(sizes[1:]) == columns:
        return [table.reshape(rows, *sizes[1:])]
    if (fitted := _with_unit_axes(table, port)) is not None:
        return [fitted]
    if port.is_fixed and math.prod(sizes) == columns:
        return [row.reshape(sizes) for row in table]
    raise ValueError(
        f"{path} has {rows:,} x {columns:,} numbers, which do not fit the input {port}"
    )


def _sound(source: Source, port: Port) -> np.ndarray:
    from . import media

    samples, rate = media.read_sound(source, keep_int16=port.dtype == np.int16)
    frames, channels = samples.shape
    sizes, what = _sizes(port), f"{frames:,} x {channels} samples (frames x channels)"
    fitted = None
    if channels == 1:
        fitted = _with_unit_axes(samples[:, 0], port)
    elif sizes[-1:] == [channels]:
        fitted = _with_unit_axes(samples, port)
    elif sizes[-2:-1] == [channels]:
        fitted = _with_unit_axes(samples.T, port)
    if fitted is None:
        raise ValueError(
            f"{source.path} has {what}, which do not fit the input {port}; sound is not cut, "
            "mixed, resampled or turned into a spectrogram"
        )
    report.note(f"{source.path}: {what} at {rate:,} Hz, not resampled")
    return fitted


def _image_layout(path: Path, port: Port) -> tuple[bool, list[int]]:
    """Whether the channels come first, and the input's height, width and channels."""
    sizes = _sizes(port)
    if len(sizes) == 4 and sizes[0] in (1, -1):
        sizes = sizes[1:]
    elif len(sizes) == 3 and sizes[0] == -1 and sizes[2] not in _CHANNELS:
        sizes = [1, *sizes[1:]]
    elif len(sizes) == 2 and 1 not in sizes and sizes.count(-1) != 1:
        sizes = [*sizes, 1]
    for channels in _CHANNELS if len(sizes) == 3 else ():
        first, last = sizes[0] == channels, sizes[2] == channels
        if first and last:
            break
        if first or last:
            return first, [*sizes[1:], channels] if first else sizes
    raise ValueError(
        f"{path} is an image, and the input {port} is not plainly one image in NHWC or NCHW, "
        "with 1, 3 or 4 channels; give a .npy"
    )


def _image(source: Source, port: Port, normalisation: Normalisation | None) -> np.ndarray:
    from . import media

    channels_first, (height, width, channels) = _image_layout(source.path, port)
    size = (height if height > 0 else None, width if width > 0 else None)
    image = media.read_image(source, channels, size)
    values = "pixels from 0 to 255"
    if normalisation is not None:
        if not {len(normalisation.mean), len(normalisation.std)} <= {1, channels}:
            raise ValueError(f"--mean and --std take one value, or one for each channel of {port}")
        image = (image - np.array(normalisation.mean, "f4")) / np.array(normalisation.std, "f4")
        values = "(pixel - mean) / std"
    elif port.dtype != np.uint8:
        image, values = image.astype(np.float32), f"{values}, with no --mean or --std"
    layout = "NCHW" if channels_first else "NHWC"
    report.note(
        f"{source.path}: {media.MODES[channels]} of height {image.shape[0]} and width "
        f"{image.shape[1]}, in {layout}; {values}"
    )
    fitted = _with_unit_axes(image.transpose(2, 0, 1) if channels_first else image, port)
    assert fitted is not None
    return fitted


def _converted(path: Path, array: np.ndarray, port: Port, untyped: bool = False) -> np.ndarray:
    """The array in the port's dtype. Numbers from text are `untyped`, and always real values."""
    if array.dtype.kind not in "biuf" or port.dtype.kind == "c":
        return array
    if port.scale is not None and (untyped or array.dtype.kind == "f"):
        return _quantised(path, array, port)
    if array.dtype.newbyteorder("=") == port.dtype:
        return array
    if port.scale is not None:
        raise ValueError(
            f"{path}: the input {port.name!r} must be {port.dtype}, not {array.dtype}; save "
            f"quantised values as {port.dtype}, or real values as floats"
        )
    with np.errstate(all="ignore"):
        cast = array.astype(port.dtype)
    lost = cast != array if port.dtype.kind in "biu" else np.isinf(cast) & np.isfinite(array)
    if lost.any():
        raise ValueError(
            f"{path}: the input {port.name!r} must be {port.dtype}, which cannot hold "
            f"{array[lost][0]}, and the model gives it no scale to quantise with"
        )
    if not untyped:
        report.note(f"{path}: converted from {array.dtype} to {port.dtype}")
    return cast


def _quantised(path: Path, real: np.ndarray, port: Port) -> np.ndarray:
    """Divide by the scale in float32, as the frameworks do, and round ties to even."""
    assert port.scale is not None and port.zero_point is not None
    if np.isnan(real).any():
        raise ValueError(f"{path} holds NaN, which the quantised input {port} has no integer for")
    limits = np.iinfo(port.dtype)
    with np.errstate(over="ignore"):
        steps = np.rint(real.astype(np.float32) / np.float32(port.scale))
    steps = steps.astype(np.float64) + port.zero_point
    report.note(
        f"{path}: real values, quantised to {port.dtype} with the scale {port.scale:.6g} and the "
        f"zero point {port.zero_point} of {port.name!r}"
    )
    clamped = np.count_nonzero((steps < limits.min) | (steps > limits.max))
    if clamped > _CLAMPED_SHARE * steps.size:
        low, high = ((end - port.zero_point) * port.scale for end in (limits.min, limits.max))
        report.warn(
            f"{path}: {clamped / steps.size:.1%} of its values clamp; they run from "
            f"{real.min():.4g} to {real.max():.4g}, and {port.name!r} holds {low:.4g} to {high:.4g}"
        )
    return np.asarray(np.clip(steps, limits.min, limits.max)).astype(port.dtype)
