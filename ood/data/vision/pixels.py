"""Decoding image files, once, into one array of bytes."""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.core.errors import first_line
from ood.core.progress import progress, say
from ood.data.cache import Entry, cached, stamp
from ood.data.decoded import drop_invalid
from ood.data.download import Locations
from ood.data.transfer import readable_size

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 256  # images in memory at once
_WHAT = "an unreadable image"


def decode(locations: Locations, table: pd.DataFrame, size: int, max_invalid: float) -> tuple[Entry, np.ndarray, str]:
    """Decode the files in the column ``image``. Returns the entry, the readable rows and a note on the others."""
    paths = list(table["image"])
    shape = (len(paths), 3, size, size)

    def fill(folder: Path) -> dict[str, Any]:
        absent = {row: f"{path} does not exist" for row, path in enumerate(paths) if not _exists(path)}
        if len(absent) > max_invalid * len(paths):
            drop_invalid(table, absent, max_invalid, _WHAT)  # refuses, and before the long part
        say(f"Decoding {len(paths):,} images into {folder.parent} ({readable_size(prod(shape))}), once.")
        total, problems = hashlib.sha256(repr(shape).encode()), {}
        with (
            (folder / "pixels.npy").open("wb") as file,
            ThreadPoolExecutor(4) as pool,
            progress(None, "decoding", total=len(paths), unit=" images") as bar,
        ):
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for start in range(0, len(paths), _BLOCK):
                for row, result in enumerate(pool.map(partial(_read, size=size), paths[start : start + _BLOCK]), start):
                    if isinstance(result, str):
                        problems[row], result = result, bytes(3 * size * size)
                    file.write(result)
                    total.update(result)
                    bar.update()
        return {"checksum": total.hexdigest(), "problems": list(problems.items())}

    entry = cached(locations, "images", [size, stamp(paths)], fill, prod(shape))
    return entry, *drop_invalid(table, dict(entry.facts()["problems"]), max_invalid, _WHAT)


def _exists(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:
        return False


def _read(path: str, size: int) -> bytes | str:
    """The image as (3, size, size) bytes, or what is wrong with it. An alpha channel is left out, as wilds does."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # Pillow would turn everything above 255 white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode in ("I", "F"):
                return f"{path} has 32-bit pixels of unknown range; save it with 8 or 16 bits"
            image = image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    except FileNotFoundError:
        return f"{path} does not exist"
    except UnidentifiedImageError:
        return f"{path} is not an image"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return f"{path} cannot be read ({first_line(error)})"
    return np.asarray(image).transpose(2, 0, 1).tobytes()
