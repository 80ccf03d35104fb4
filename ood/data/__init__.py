"""Data sets, one module each, and the download of their files."""

from ood.data.dataset import Dataset, Source
from ood.data.download import Locations

__all__ = ["Dataset", "Locations", "Source"]
