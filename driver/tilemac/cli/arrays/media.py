"""Images and sound."""

import re
import warnings

import numpy as np
import soundfile
from PIL import Image, ImageOps

from .formats import Source

#: Pillow's modes, by their number of channels.
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
MAX_PIXELS = 1 << 26
MAX_SAMPLES = 1 << 28


def read_image(
    source: Source, channels: int | None = None, size: tuple[int | None, int | None] = (None, None)
) -> np.ndarray:
    """An upright image as uint8 of (height, width, channels). A None keeps the image's own."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of its own limit, which is above ours.
            image: Image.Image = Image.open(source.stream, formats=["PNG", "JPEG"])
        height, width = size[0] or image.height, size[1] or image.width
        if max(image.width * image.height, width * height) > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # `convert` would clip 16-bit grey.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        own = 1 if Image.getmodebase(image.mode) == "L" else 3
        image = image.convert(MODES[channels or own])
        wanted = size[1] or image.width, size[0] or image.height
        return np.atleast_3d(np.asarray(image.resize(wanted, Image.Resampling.BILINEAR)))
    except Image.DecompressionBombError:
        raise ValueError(
            f"{source.path} has over {MAX_PIXELS:,} pixels, as it is or as the model takes it"
        ) from None
    except Image.UnidentifiedImageError:
        raise ValueError(f"{source.path} is not {source.format.value}") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"{source.path} is truncated or damaged: {error}") from None


def read_sound(source: Source, keep_int16: bool = False) -> tuple[np.ndarray, int]:
    """(frames, channels) as float32 from -1 to 1, or as 16-bit PCM's own int16; and the rate."""
    try:
        with soundfile.SoundFile(source.stream) as sound:
            # libsndfile reads as much as there is, and only its log tells of the rest.
            if claim := re.search(r"data *: (\d+) \(should be (\d+)\)", sound.extra_info):
                raise ValueError(
                    f"{source.path} is truncated: its header claims {int(claim[1]):,} bytes of "
                    f"samples, and it has {int(claim[2]):,}"
                )
            if sound.frames * sound.channels > MAX_SAMPLES:
                raise ValueError(f"{source.path} has over {MAX_SAMPLES:,} samples; cut it shorter")
            dtype = "int16" if keep_int16 and sound.subtype == "PCM_16" else "float32"
            return sound.read(dtype=dtype, always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"{source.path} is damaged, or not {source.format.value}: {error.error_string}"
        ) from None
