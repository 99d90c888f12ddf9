"""Decodes images."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped
from PIL import Image, ImageOps

from core.errors import InputError
from streams.datasets.damage import reading

SUFFIXES = frozenset({
    ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".ppm",
    ".pgm",
})  # fmt: skip
UNREADABLE = frozenset({
    ".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd", ".dcm", ".exr", ".tga", ".dng", ".cr2",
    ".cr3", ".nef", ".arw",
})  # fmt: skip
"""Image formats that cannot be decoded. They are refused, and not skipped like other files."""

_GROUND = (128, 128, 128, 255)  # On grey, both black and white drawings show.
# Pillow would open more, but hands some formats, such as EPS, to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")


class Encoded(NamedTuple):
    """An image file's bytes, and what to call them in a message."""

    content: bytes
    origin: str


def decode(
    sources: Sequence[Path | Encoded], size: int | None = None
) -> Shaped[np.ndarray, "n height width channels"]:
    """Decodes images of one size, or resizes them. They get three channels unless all are grey."""
    arrays: list[np.ndarray] = []
    for source in sources:
        array = _pixels(opened(source))
        array = resized(array, size) if size else array
        if arrays and (array.shape[:2], array.dtype) != (arrays[0].shape[:2], arrays[0].dtype):
            fix = "Give size=32, or another number of pixels a side, to resize them all."
            raise InputError(
                f"{_origin(source)} is {_describe(array)}, but {_origin(sources[0])} is "
                f"{_describe(arrays[0])}. "
                + (fix if array.dtype == arrays[0].dtype else "Convert them all to one depth.")
            )
        arrays.append(array)
    shape = (*arrays[0].shape[:2], max(array.shape[2] for array in arrays))
    return np.stack([np.broadcast_to(array, shape) for array in arrays])


def resized(
    pixels: Shaped[np.ndarray, "height width channels"], size: int
) -> Shaped[np.ndarray, "size size channels"]:
    """Stretches a uint8 or float32 image to a square, averaging where it shrinks."""
    channels = [Image.fromarray(channel) for channel in np.moveaxis(pixels, -1, 0)]
    squares = [image.resize((size, size), Image.Resampling.BILINEAR) for image in channels]
    return np.dstack([np.asarray(square) for square in squares])


def opened(source: Path | Encoded) -> Image.Image:
    """The image, decoded and turned as its camera recorded."""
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


def _pixels(image: Image.Image) -> Shaped[np.ndarray, "height width channels"]:
    if image.mode.startswith(("I", "F")):  # Bytes would clip these deeper greys.
        return np.asarray(image, np.float32)[..., np.newaxis]
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, _GROUND)
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert("L") if grey else in_colour(image)))


def in_colour(image: Image.Image) -> Image.Image:
    """The image in RGB. Transparency is dropped, as torchvision drops it."""
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def _origin(source: Path | Encoded) -> str:
    return str(source) if isinstance(source, Path) else source.origin


def _describe(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]} pixels of {pixels.dtype}"
