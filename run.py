"""Run the workbench from a checkout: ``python run.py --help``."""

import sys

try:
    from ood.harness.cli import main
except ModuleNotFoundError as error:
    sys.exit(f"error: {error.name} is not installed. Run `make setup`, then `source .venv/bin/activate`.")

if __name__ == "__main__":
    sys.exit(main())
