"""Run the grid or some parts of it, and write the page: ``python -m scripts.coverage [PART ...]``. It resumes."""

import argparse
import sys

from scripts.coverage.page import PAGE, page
from scripts.coverage.parts import parts, run, stored


def main() -> int:
    every_part = parts()
    parser = argparse.ArgumentParser("python -m scripts.coverage", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=", ".join(every_part))
    names = parser.parse_args().names or list(every_part)
    if unknown := set(names) - set(every_part):
        parser.error(f"There is no part {min(unknown)}. Choose from {', '.join(every_part)}.")
    for name in names:
        run(name, every_part[name])
    PAGE.write_text(page(), encoding="utf-8")
    missed = [summary for name in names for summary in stored(name) if not summary.holds]
    for summary in missed:
        print(f"missed: {summary.name} has {summary.rate:.1%} for {summary.level:.1%} in {summary.design}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
