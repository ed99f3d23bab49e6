"""Reading an array in the shape and dtype that its file gives it."""

from pathlib import Path

import numpy as np

from . import numpy_files, tables
from .formats import Format, opened


def read_array(path: Path) -> np.ndarray:
    """A table has two axes. A grey image and mono sound have no axis of channels."""
    with opened(path) as source:
        match source.format:
            case Format.NPY:
                return numpy_files.read_npy(source)
            case Format.NPZ:
                return numpy_files.read_npz(source)
            case Format.CSV:
                return tables.read_table(source)
            case Format.RAW:
                raise ValueError(
                    f"{path} is not a .npy, .npz, CSV, WAV, PNG or JPEG file, so it has no shape"
                )
        from . import media

        is_image = source.format is Format.IMAGE
        array = media.read_image(source) if is_image else media.read_sound(source)[0]
        return array[..., 0] if array.shape[-1] == 1 else array


def read_vector(path: Path) -> np.ndarray:
    """As `read_array`, but a single row or column has one axis."""
    array = read_array(path)
    return array.reshape(-1) if array.ndim == 2 and 1 in array.shape else array
