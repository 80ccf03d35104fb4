"""The MNIST files of LeCun, Cortes and Burges."""

from __future__ import annotations

import gzip
import struct
import zlib
from math import prod
from pathlib import Path

import numpy as np

from ood.core import DataError
from ood.data.dataset import Origin, Source, digest, provenance_of
from ood.data.download import Locations, Remote

_HOST = "https://ossci-datasets.s3.amazonaws.com/mnist"  # the authors' own site no longer serves the files
_FILES = {
    "train-images-idx3-ubyte": ("440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609", 9_912_422),
    "train-labels-idx1-ubyte": ("3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c", 28_881),
    "t10k-images-idx3-ubyte": ("8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6", 1_648_877),
    "t10k-labels-idx1-ubyte": ("f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6", 4_542),
}
_OFFICIAL = {
    "train": (60_000, "edc0d1098aa497be14ace79ddd5171e5a3dcf9c4d196c015389203eb3ba1f59b"),
    "t10k": (10_000, "c3f9adf9c66efb572b1f9326c3a511b45910c7173b97be66ceceeeeaef6b802b"),
}
ORIGIN = Origin(
    "ossci-datasets.s3.amazonaws.com",
    sum(size for _, size in _FILES.values()),
    ("mnist/t10k-labels-idx1-ubyte.gz", "mnist/t10k-labels-idx1-ubyte"),  # the last of the files to arrive
)


def prepare(locations: Locations) -> Source:
    """Find or download the four files, packed or not, and check their content."""
    remotes = [
        Remote(f"mnist/{name}.gz", f"{_HOST}/{name}.gz", sha256, size, also=(f"mnist/{name}",))
        for name, (sha256, size) in _FILES.items()
    ]
    files = dict(zip(_FILES, locations.obtain("MNIST", remotes), strict=True))
    checksums, verdicts = [], []
    for part, (rows, official) in _OFFICIAL.items():
        images, digits = read(files, part)
        checksums.append(digest(images, digits))
        pair = files[f"{part}-images-idx3-ubyte"].with_name(f"{part}-*")
        verdicts.append(provenance_of(pair, len(digits), rows, checksums[-1] == official))
    return Source("subset" if "subset" in verdicts else "real", digest(np.array(checksums, dtype="S")), files)


def read(files: dict[str, Path], part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images (rows, 28, 28) and digits of ``train`` or ``t10k``."""
    image_file, label_file = files[f"{part}-images-idx3-ubyte"], files[f"{part}-labels-idx1-ubyte"]
    images, digits = _read_idx(image_file, (28, 28)), _read_idx(label_file, ())
    if len(images) != len(digits):
        raise DataError(
            f"{image_file} has {len(images):,} images, but {label_file} has {len(digits):,} labels. "
            "Replace the incomplete file."
        )
    if digits.max() > 9:
        raise DataError(f"{label_file} holds the label {digits.max()}, which is no digit. Replace the file.")
    return images, digits


def _read_idx(path: Path, row_shape: tuple[int, ...]) -> np.ndarray:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
        axes = len(row_shape) + 1
        magic, rows, *shape = struct.unpack_from(f">{axes + 1}I", raw)
        if magic != 0x800 + axes or tuple(shape) != row_shape:
            raise ValueError("it has no IDX header of the right shape")
        values = np.frombuffer(raw, np.uint8, offset=4 * (axes + 1))
        if not rows or len(values) != rows * prod(row_shape):
            raise ValueError(f"its header promises {rows:,} rows, and {len(values):,} bytes follow")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise DataError(
            f"{path} is not a readable MNIST file ({error}). Replace it, or remove it to have it downloaded."
        ) from error
    return values.reshape(rows, *row_shape)
