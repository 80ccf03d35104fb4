"""Images in folders laid out as ``domain/class/file``, such as PACS (Li et al. 2017)."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from ood.core import DataError, DataInfo, MissingDataError, Task
from ood.core.benchmark import Provenance
from ood.data.dataset import Source, provenance_of
from ood.data.decoded import labelled
from ood.data.download import Locations
from ood.data.layouts import unpacked
from ood.data.vision.images import SiteImages
from ood.tables.cells import Cells
from ood.tables.options import Keys, as_text
from ood.tables.schema import dropped
from ood.tables.typed_files import frame_sheet

if TYPE_CHECKING:
    import pandas as pd

DOMAINS = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
_OFFICIAL_SIDE = 227
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")
_LAYOUT = "DOMAIN/CLASS/FILE, such as sketch/dog/5281.png"


class PACS(SiteImages):
    """Seven classes in four styles of picture. ``path`` names another folder or archive, with any domains and classes.

    The domains are the sites. The publisher's lists of training and validation images are not used.
    """

    path: str | None = None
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

    def prepare(self, locations: Locations) -> Source:
        root = _root(self._place(locations), locations)
        whole, others = _list_images(root)
        classes, domains = whole["class"].unique(), whole["domain"].unique()
        if min(len(classes), len(domains)) < 2:
            raise DataError(
                f"{root} has the domains {', '.join(domains)} and the classes {', '.join(classes)}. It needs two or "
                f"more of each, laid out as {_LAYOUT}."
            )
        options = Keys(target="class", task="binary" if len(classes) == 2 else "multiclass")
        keys = {"image": "image", "target": "class", "environment": "domain"}
        table, task, notes = labelled(Cells([frame_sheet(whole)], (), options), keys, options)
        table.attrs["place"] = lambda row: root
        index, note = self.index(locations, table.assign(image=whole["image"]), task, self.max_invalid)
        readable = table.iloc[self.sample(len(table))[index.rows[0]]]
        provenance, remark = (self.provenance, "") if self.provenance else _judge(root, whole, readable)
        notes += [remark, dropped(others, len(whole) + others, "not named like an image"), note]
        return index.source(locations, "subset" if note and provenance == "real" else provenance, notes)

    def _place(self, locations: Locations) -> Path:
        if place := locations.find("pacs", "PACS") if self.path is None else locations.resolve(self.path):
            return place
        raise MissingDataError(
            "PACS is not on this machine, and its authors give no address that a program can download from. Get it "
            f"from them, or with DomainBed's download script, and put it or its archive in "
            f"{(locations.data_dir or Path('DIR')) / 'pacs'}, laid out as {_LAYOUT}. Or name it with data.path=PATH."
        )


def _visible(folder: Path) -> list[Path]:
    """Without what archivers and file managers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _root(place: Path, locations: Locations) -> Path:
    """The folder of domains. A folder that holds just one folder, or just one archive, stands for that."""
    if not place.is_dir():
        return _root(unpacked(place, locations), locations)
    folders = [path for path in _visible(place) if path.is_dir()]
    inner = folders or [path for path in _visible(place) if path.name.lower().endswith(_ARCHIVES)]
    is_wrapper = len(inner) == 1 and (not folders or _is_nested(inner[0]))
    return _root(inner[0], locations) if is_wrapper else place


def _is_nested(folder: Path) -> bool:
    """Whether it has two levels of folders. A lone domain has one."""
    return any(path.is_dir() for path in folder.glob("*/*"))


def _list_images(root: Path) -> tuple[pd.DataFrame, int]:
    """A row per image, and the number of other files in the class folders."""
    import pandas as pd
    from PIL import Image

    endings = {ending for ending, form in Image.registered_extensions().items() if form in Image.OPEN}
    classes = [inner for domain in _visible(root) if domain.is_dir() for inner in _visible(domain) if inner.is_dir()]
    files = [path for folder in classes for path in _visible(folder)]
    if nested := next((path for path in files if path.is_dir()), None):
        raise DataError(f"{nested} is a folder where an image should be. Name a folder laid out as {_LAYOUT}.")
    images = [path for path in files if path.suffix.lower() in endings]
    if not images:
        raise DataError(f"{root} has no images laid out as {_LAYOUT}. Name the folder of domains with data.path=PATH.")
    rows = [(str(path), path.parent.parent.name, path.parent.name) for path in images]
    return pd.DataFrame(rows, columns=["image", "domain", "class"]), len(files) - len(images)


def _judge(root: Path, table: pd.DataFrame, readable: pd.Series) -> tuple[Provenance, str]:
    """What the folder is to PACS, and a note if its images are not of the official size."""
    from PIL import Image

    if not (set(table["domain"]) <= set(DOMAINS) and set(table["class"]) <= set(CLASSES)):
        return (
            "stand-in",
            "These domains and classes are not those of PACS; data.provenance=real says that you meant so.",
        )
    counts = table["domain"].value_counts().to_dict()
    with Image.open(readable["image"]) as image:
        note = f"A resized copy of PACS: {image.width} pixels wide, not {_OFFICIAL_SIDE}." * (
            image.width != _OFFICIAL_SIDE
        )
    return provenance_of(root, len(table), sum(DOMAINS.values()), counts == DOMAINS), note
