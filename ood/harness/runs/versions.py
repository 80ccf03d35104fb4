"""A run records the code and the packages that produced it."""

from __future__ import annotations

import hashlib
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import ood

_PACKAGES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "torch", "xgboost", "xgboost-cpu", "catboost"),
    *("hydra-core", "mlflow-skinny", "torch-geometric", "ogb", "rdkit", "pillow", "transformers"),
)


@cache
def versions() -> dict[str, str]:
    """Return package versions, a hash of this package's source, and the commit if it runs from a checkout."""
    package = Path(ood.__file__).resolve().parent
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py"))))
    recorded = {"ood": ood.__version__, "source": source.hexdigest()[:12], "python": platform.python_version()}
    if (package.parent / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            recorded["commit"] = subprocess.check_output(
                command, cwd=package, text=True, stderr=subprocess.DEVNULL
            ).strip()
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            recorded[name] = metadata.version(name)
    return recorded
