"""This module turns an image of any mode into 8-bit RGB that keeps what the image shows.

An 8-bit image is finished at once. A deeper one (16 or 32 bits, signed, or floating point) has no fixed black and
white, so it waits in ``DeepImages`` until the values of the whole data set are known.
"""

from __future__ import annotations

import io
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterator

    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

_BITS, _PHOTOMETRIC, _PLANAR, _SAMPLE_FORMAT, _NO_DATA = 258, 262, 284, 339, 42113  # TIFF tags
_USUAL_WHITES = (1, 255, 65535)
_NEARLY_WHITE = 224
_OTHER_BYTE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}


class Span(NamedTuple):
    """A range of pixel values, from the darkest to the brightest."""

    low: float
    high: float


@dataclass(frozen=True)
class DeepImage:
    """A resized image in its own units. It becomes bytes once the data set's scale is known."""

    above_low: np.ndarray  # (channels, size, size), less span.low, since float32 cannot hold a large offset
    span: Span
    number_type: str  # "integer" or "floating-point"


def read_image(source: str | Path | bytes, size: int, first_frame: bool = False) -> bytes | DeepImage:
    """Return the (3, size, size) bytes of an 8-bit image, or a ``DeepImage`` for ``DeepImages.add``.

    ``source`` is a path or a file's content. Pillow's errors pass through, and a ``ValueError`` names any other cause.
    """
    from PIL import Image, ImageOps

    with _open(source) as opened:
        if not first_frame and _is_stack(opened):
            raise ValueError(
                "it has several frames: save the one to use, or their projection, or set data.first_frame=true"
            )
        values = _deep_values(opened, source)
        if values is not None:
            return _resized(values, size)
        image = _on_background(ImageOps.exif_transpose(opened)).resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(image).transpose(2, 0, 1).tobytes()


class DeepImages:
    """The deep images of one data set wait here, in an unnamed temporary file, for their common scale."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed by __exit__
        self._waiting: list[tuple[int, Span, str]] = []
        self._flattened = 0

    def __enter__(self) -> DeepImages:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, row: int, image: DeepImage) -> None:
        """Keep an image until ``scaled`` is called. Only one thread may call this."""
        np.save(self._file, image.above_low)
        self._waiting.append((row, image.span, image.number_type))

    def scales(self) -> dict[str, Span]:
        """Return the values that become black and white. Integers and floats differ in unit, so each has a scale."""
        spans: dict[str, list[Span]] = {}
        for _, span, number_type in self._waiting:
            spans.setdefault(number_type, []).append(span)
        return {number_type: _common_scale(spans[number_type]) for number_type in sorted(spans)}

    def scaled(self) -> Iterator[tuple[int, bytes]]:
        """Yield each image's row and its (3, size, size) bytes, in the order in which they were added."""
        scales = self.scales()
        self._file.seek(0)
        self._flattened = 0
        for row, span, number_type in self._waiting:
            black, white = scales[number_type]
            values = np.load(self._file).astype(np.float64) + (span.low - black)
            pixels = np.rint(np.clip(values / (white - black), 0, 1) * 255).astype(np.uint8)
            if span.high > span.low and pixels.min() == pixels.max():
                self._flattened += 1
            yield row, np.broadcast_to(pixels, (3, *pixels.shape[1:])).tobytes()

    def note(self) -> str:
        """Return what the user should know of the scale, once ``scaled`` has run. It is empty without deep images."""
        sentences = [
            f"In the {number_type} images that are not plain 8-bit ones, {black:g} is black and {white:g} is white."
            for number_type, (black, white) in self.scales().items()
        ]
        if self._flattened:
            sentences.append(f"{self._flattened:,} of them are far darker or brighter than the rest, and become blank.")
        return " ".join(sentences)


def _open(source: str | Path | bytes) -> ImageFile:
    from PIL import Image

    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def _is_stack(image: ImageFile) -> bool:
    """Return whether a second frame of equal size follows. Previews, pyramids and layers do not make a stack."""
    if image.format in ("MPO", "PSD") or not getattr(image, "is_animated", False):
        return False
    first_size = image.size
    image.seek(1)
    second_size = image.size
    image.seek(0)
    return second_size == first_size


def _on_background(image: Image) -> Image:
    """Return the image in RGB, with white behind its transparent parts, or black if the drawing itself is white."""
    from PIL import Image

    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    if alpha.getextrema() in ((255, 255), (0, 0)):  # some programs leave an unused alpha channel at zero
        return image.convert("RGB")
    visible = np.asarray(image)[np.asarray(alpha) > 0, :3]
    background = "black" if visible.min() >= _NEARLY_WHITE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")


def _deep_values(image: ImageFile, source: str | Path | bytes) -> np.ma.MaskedArray | None:
    """Return the (height, width, channels) values of a deep image, masked where it has none, or None for 8 bits."""
    from PIL import ImageOps

    tags = getattr(image, "tag_v2", {})
    is_signed = tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    if image.mode in ("RGB", "RGBA"):
        if tags.get(_PLANAR) == 2 and tags.get(_BITS, (8,))[0] > 8:
            raise ValueError("its 16-bit colours are stored plane by plane: save it with interleaved channels")
        return _deep_colours(image, source) if _raw_mode(image).endswith((";16B", ";16L", ";16N")) else None
    if not (image.mode.startswith(("I", "F")) or (image.mode == "L" and is_signed)):
        return None
    values = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image)))
    if image.mode == "L":  # Pillow reads signed bytes as unsigned, and unsigned 32-bit numbers as signed
        values = values.view(np.int8)
    elif image.mode == "I" and tags and not is_signed:
        values = values.view(np.uint32)
    missing = ~np.isfinite(values)
    if _NO_DATA in tags:
        missing |= values == float(tags[_NO_DATA])
    if tags.get(_PHOTOMETRIC) == 0:  # zero is white, which Pillow heeds only up to 8 bits
        values = -values if image.mode == "F" else ~values
    return np.ma.masked_array(values, missing)


def _raw_mode(image: ImageFile) -> str:
    """Return Pillow's name for the layout of the file's pixels, or "" for a format that has no 16-bit colour."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_colours(image: ImageFile, source: str | Path | bytes) -> np.ma.MaskedArray | None:
    """Return the values of a 16-bit colour image, or None if it is a drawing that lives in its alpha channel.

    Pillow keeps only the high byte of each value. Decoding again in the other byte order gives the low byte.
    """
    from PIL import ImageOps

    channels, byte_order = _raw_mode(image).split(";")
    if channels == "RGBa":  # Pillow divides each byte by its alpha, so the two bytes would not add up
        return None
    swapped = "ARGB" if channels == "LA" else f"{channels};{_OTHER_BYTE_ORDER[byte_order]}"
    with _open(source) as again:
        again.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in again.tile
        ]
        low_bytes = np.asarray(ImageOps.exif_transpose(again))
    high_bytes = np.asarray(ImageOps.exif_transpose(image))
    count = 1 if channels == "LA" else 3
    values = np.ma.masked_array(high_bytes[..., :count].astype(np.uint16) * 256 + low_bytes[..., :count])
    if image.mode == "RGBA" and high_bytes[..., 3].any() and high_bytes[..., 3].min() < 255:
        values[high_bytes[..., 3] == 0] = np.ma.masked
        if (values.min(axis=(0, 1)) == values.max(axis=(0, 1))).all():
            return None
    return values


def _resized(values: np.ma.MaskedArray, size: int) -> DeepImage:
    """Return the resized image with its span. A pixel without a value becomes as dark as the darkest."""
    from PIL import Image

    if not values.count():
        raise ValueError("none of its pixels has a value")
    span = _span(values.compressed(), values.shape[2])
    above_low = np.ma.filled(values.astype(np.float64) - span.low, 0).astype(np.float32)
    channels = [
        np.asarray(Image.fromarray(channel).resize((size, size), Image.Resampling.BILINEAR))
        for channel in above_low.transpose(2, 0, 1)
    ]
    return DeepImage(np.stack(channels), span, "floating-point" if values.dtype.kind == "f" else "integer")


def _span(values: np.ndarray, channels: int) -> Span:
    """Return an image's range without its hot and dead pixels: a thousandth at each end, and at least one."""
    ordered = np.sort(values)
    outliers = min(max(channels, len(ordered) // 1000), (len(ordered) - 1) // 2)
    if ordered[outliers] == ordered[-1 - outliers]:  # those few pixels are all that the image shows
        outliers = 0
    return Span(float(ordered[outliers]), float(ordered[-1 - outliers]))


def _common_scale(spans: list[Span]) -> Span:
    """Return the range that the images share, which blank ones and the most extreme 2% do not widen."""
    spans = [span for span in spans if span.high > span.low] or spans
    outliers = len(spans) // 50
    low = sorted(span.low for span in spans)[outliers]
    high = sorted(span.high for span in spans)[-1 - outliers]
    for white in _USUAL_WHITES:  # blank images, and those that fill half of a usual range, look as in a viewer
        if low >= 0 and high <= white and (high - low >= white / 2 or high == low):
            return Span(0, white)
    return Span(low, high if high > low else low + 1)
