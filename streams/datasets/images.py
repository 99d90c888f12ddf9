"""Decodes images."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Shaped

from core.errors import InputError
from streams.datasets.damage import reading

if TYPE_CHECKING:
    from PIL import Image

SUFFIXES = frozenset({
    ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".ppm",
    ".pgm",
})  # fmt: skip
# Pillow would open more, but hands some formats, such as EPS, to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")


class Encoded(NamedTuple):
    """An image file's bytes, and what to call them in a message."""

    content: bytes
    origin: str


def decode(sources: Sequence[Path | Encoded]) -> Shaped[np.ndarray, "n height width channels"]:
    """Images of one size, with one channel if all are grey and else with three."""
    arrays: list[np.ndarray] = []
    for source in sources:
        array = _pixels(opened(source))
        if arrays and (array.shape[:2], array.dtype) != (arrays[0].shape[:2], arrays[0].dtype):
            raise InputError(
                f"{_origin(source)} is {_describe(array)}, but {_origin(sources[0])} is "
                f"{_describe(arrays[0])}. Convert all the images to one size and depth."
            )
        arrays.append(array)
    shape = (*arrays[0].shape[:2], max(array.shape[2] for array in arrays))
    return np.stack([np.broadcast_to(array, shape) for array in arrays])


def opened(source: Path | Encoded) -> "Image.Image":
    """The image, decoded and turned as its camera recorded."""
    from PIL import Image, ImageOps

    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    with reading(_origin(source), "an image", "Replace or remove it."):
        content = source.read_bytes() if isinstance(source, Path) else source.content
        try:
            image = Image.open(io.BytesIO(content), formats=formats)
        except Image.UnidentifiedImageError:
            raise ValueError(f"it is none of {', '.join(formats)}") from None
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def _pixels(image: "Image.Image") -> Shaped[np.ndarray, "height width channels"]:
    if image.mode.startswith(("I", "F")):  # Bytes would clip these deeper greys.
        return np.asarray(image, np.float32)[..., np.newaxis]
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"))[..., np.newaxis]
    return np.asarray(in_colour(image))


def in_colour(image: "Image.Image") -> "Image.Image":
    """The image in RGB. Transparency is dropped, as torchvision drops it."""
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def _origin(source: Path | Encoded) -> str:
    return str(source) if isinstance(source, Path) else source.origin


def _describe(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]} pixels of {pixels.dtype}"
