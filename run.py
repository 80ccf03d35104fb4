"""Run the workbench from a checkout: ``python run.py --help``."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    if not all(map(find_spec, ("hydra", "mlflow", "pydantic"))):
        venv = Path(__file__).resolve().with_name(".venv")
        if not (venv / ".installed").exists() or Path(sys.prefix) == venv:
            sys.exit("error: the project is not installed. Run `make setup` first.")
        os.execv(venv / "bin" / "python", [str(venv / "bin" / "python"), *sys.argv])

    from ood.cli.parser import main

    sys.exit(main())
