"""PACS (Li et al. 2017) and other images by domain and class, in folders or in Parquet."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, field_validator

from ood.core import DataError, DataInfo, MissingDataError, Task
from ood.core.benchmark import Provenance, TaskKind
from ood.data.dataset import Origin, Source, provenance_of
from ood.data.decoded import labelled
from ood.data.download import Locations, Remote
from ood.data.hub import HubFiles
from ood.data.layouts import unpacked
from ood.data.vision import pixels
from ood.data.vision.images import Listing, SiteImages, parquet_listing, picture_files
from ood.data.vision.parquet import Shards
from ood.tables.cells import Cells
from ood.tables.options import Keys, as_text
from ood.tables.schema import dropped
from ood.tables.typed_files import frame_sheet

if TYPE_CHECKING:
    import pandas as pd

DOMAINS = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
ON_HUB = HubFiles("flwrlabs/pacs", "394113073258ead631f617d2e13bb377c0715c4b", size=191_395_900)

_PARQUET = Remote(  # the same file, for a mirror
    "pacs.parquet",
    f"https://huggingface.co/datasets/{ON_HUB.repository}/resolve/{ON_HUB.revision}/data/train-00000-of-00001.parquet",
    "4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5",
    ON_HUB.size,
)
_FOLDERS = ("pacs", "PACS")
_OFFICIAL_SIDE = 227
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")
_LAYOUT = "DOMAIN/CLASS/FILE, such as sketch/dog/5281.png"


class PACS(SiteImages):
    """Seven classes in four styles of picture. ``path`` names another copy, with any domains and classes.

    The domains are the sites. The publisher's lists of training and validation images are not used.
    """

    title = "PACS"
    max_invalid: float = Field(0.01, ge=0, le=1)
    provenance: Provenance | None = None
    """By default, what the folder is to PACS: all of it, a subset, or a stand-in."""

    @field_validator("path", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return as_text(value)

    def describe(self) -> DataInfo:
        task = Task("multiclass", len(CLASSES))
        return DataInfo(task, "images", has_val=self.val_fraction > 0, may_have_truth=False)

    def origins(self) -> list[Origin]:
        places = (*_FOLDERS, _PARQUET.path, *ON_HUB.places)
        return [Origin(f"huggingface.co/datasets/{ON_HUB.repository}", ON_HUB.size, places)]

    def decode(self, locations: Locations) -> Source:
        listing = self._listing(locations)
        index, unreadable = self.index(locations, listing, self.max_invalid)
        provenance = self.provenance
        if provenance is None:
            first_readable = listing.table.iloc[self.sample(len(listing.table))[index.rows[:1]]]
            provenance, remark = _judge(listing, pixels.width_of(next(iter(listing.pictures(first_readable)))))
            listing.notes.append(remark)
        if unreadable and provenance == "real":
            provenance = "subset"
        return index.source(locations, provenance, [*listing.notes, unreadable], listing.raw)

    def _listing(self, locations: Locations) -> Listing:
        """Return the rows of the copy that ``path`` names, or else of one at hand, or else of a download."""
        place = None
        if self.path is None:
            place = locations.find(*_FOLDERS, _PARQUET.path)
            if place is None:
                listing = _list_parquet(Shards(self._download(locations)))
                listing.notes.append(f"This is a community copy of PACS, {ON_HUB.repository} on Hugging Face.")
                return listing
        elif not self.on_hub:
            place = locations.resolve(self.path)
        if shards := self.shards(locations, place):
            return _list_parquet(shards)
        assert place is not None
        return _list_folders(place, locations)

    def _download(self, locations: Locations) -> list[Path]:
        if locations.mirror and not ON_HUB.downloaded(locations):
            return locations.obtain(self.title, [_PARQUET])
        decoded_size = pixels.decoded_bytes(self.max_rows or sum(DOMAINS.values()), self.size)
        try:
            return ON_HUB.obtain(self.title, locations, decoded_size)
        except MissingDataError as error:
            raise MissingDataError(f"{error} That key also takes a folder or archive laid out as {_LAYOUT}.") from None


def _list_parquet(shards: Shards) -> Listing:
    """Return the rows of files with the columns ``domain`` and ``label``, in the order that a folder would give."""
    advice = "For other columns, use data=images and name them. "
    stored = shards.table({"domain": advice, "label": advice})
    if (image := shards.image_column("image")) is None:
        raise DataError(f"{shards.files[0]} has no column of images. For a table of paths, use data=images.")
    _check_variety(shards.files[0], stored["domain"].dropna(), stored["label"].dropna())
    task: TaskKind = "binary" if stored["label"].nunique() == 2 else "multiclass"
    listing = parquet_listing(shards, image, "domain", Keys(target="label", task=task))
    names = np.array(shards.image_names(image), object)[listing.table.index]
    listing.table = listing.table.assign(name=names).sort_values(["environment", "target", "name"], kind="stable")
    return listing


def _list_folders(place: Path, locations: Locations) -> Listing:
    root = _root(place, locations)
    images, others = _list_images(root)
    _check_variety(root, images["domain"], images["class"])
    options = Keys(target="class", task="binary" if images["class"].nunique() == 2 else "multiclass")
    keys = {"image": "image", "target": "class", "environment": "domain"}
    table, task, notes = labelled(Cells([frame_sheet(images)], (), options), keys, options)
    table.attrs["place"] = lambda row: root
    notes.append(dropped(others, len(images) + others, "not named like an image"))
    return Listing(table.assign(image=images["image"]), task, notes, picture_files, [place])


def _check_variety(place: Path, domains: pd.Series, classes: pd.Series) -> None:
    if min(classes.nunique(), domains.nunique()) < 2:
        domain_names, class_names = (", ".join(map(str, column.unique())) for column in (domains, classes))
        raise DataError(
            f"{place} has the domains {domain_names} and the classes {class_names}. It needs two or more of each. A "
            f"folder is laid out as {_LAYOUT}."
        )


def _visible(folder: Path) -> list[Path]:
    """Return the entries of a folder, without those that archivers and file managers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _root(place: Path, locations: Locations) -> Path:
    """Return the folder of domains. A folder that holds just one folder, or just one archive, stands for that."""
    if not place.is_dir():
        return _root(unpacked(place, locations), locations)
    folders = [path for path in _visible(place) if path.is_dir()]
    inner = folders or [path for path in _visible(place) if path.name.lower().endswith(_ARCHIVES)]
    is_wrapper = len(inner) == 1 and (not folders or _is_nested(inner[0]))
    return _root(inner[0], locations) if is_wrapper else place


def _is_nested(folder: Path) -> bool:
    """Return whether the folder has two levels of folders. A lone domain has one."""
    return any(path.is_dir() for path in folder.glob("*/*"))


def _list_images(root: Path) -> tuple[pd.DataFrame, int]:
    """Return a row per image, and the number of other files in the class folders."""
    import pandas as pd
    from PIL import Image

    endings = {ending for ending, form in Image.registered_extensions().items() if form in Image.OPEN}
    classes = [inner for domain in _visible(root) if domain.is_dir() for inner in _visible(domain) if inner.is_dir()]
    files = [path for folder in classes for path in _visible(folder)]
    if nested := next((path for path in files if path.is_dir()), None):
        raise DataError(f"{nested} is a folder where an image should be. Name a folder laid out as {_LAYOUT}.")
    images = [path for path in files if path.suffix.lower() in endings]
    if not images:
        raise MissingDataError(
            f"{root} has no images laid out as {_LAYOUT}. Name the folder of domains with data.path=PATH."
        )
    rows = [(str(path), path.parent.parent.name, path.parent.name) for path in images]
    return pd.DataFrame(rows, columns=["image", "domain", "class"]), len(files) - len(images)


def _judge(listing: Listing, width: int) -> tuple[Provenance, str]:
    """Return what the copy is to PACS, and a note if it is not PACS or its images are not of the official size."""
    counts, classes = listing.table["environment"].value_counts().to_dict(), set(listing.table.attrs["classes"])
    class_numbers = {str(number) for number in range(len(CLASSES))}
    if not (set(counts) <= set(DOMAINS) and (classes <= set(CLASSES) or classes == class_numbers)):
        remark = "These domains and classes are not those of PACS; data.provenance=real says that you meant so."
        return "stand-in", remark
    provenance = provenance_of(listing.raw[0], len(listing.table), sum(DOMAINS.values()), counts == DOMAINS)
    if width == _OFFICIAL_SIDE:
        return provenance, ""
    return provenance, f"A resized copy of PACS: {width} pixels wide, not {_OFFICIAL_SIDE}."
