"""Export a task from your own TableShift installation, for ``data=tableshift data.cache=DIR``.

Run it with that installation's Python (3.8), not with this project's:

    python scripts/export_tableshift.py diabetes_readmission DIR
"""

import argparse

TASKS = ("diabetes_readmission", "acsfoodstamps", "brfss_diabetes", "acsincome", "acsunemployment")


def keep_the_domain_column() -> None:
    """TableShift one-hot encodes a categorical domain and then looks it up, which fails on the ACS tasks."""
    from tableshift.core.features import Preprocessor

    original = Preprocessor.fit_transform

    def fit_transform(self, data, train_idxs, domain_label_colname=None, **options):  # type: ignore[no-untyped-def]
        kept = [*(options.pop("passthrough_columns", None) or []), domain_label_colname]
        return original(self, data, train_idxs, domain_label_colname, passthrough_columns=kept, **options)

    Preprocessor.fit_transform = fit_transform


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("folder", help="gets TableShift's downloads and the export")
    args = parser.parse_args()
    try:
        from tableshift import get_dataset
    except ImportError as error:
        raise SystemExit(f"error: {error}. Run this with the Python of your TableShift installation.") from error

    keep_the_domain_column()
    dataset = get_dataset(args.task, cache_dir=args.folder)
    dataset.to_sharded()
    print(f"Exported to {dataset.base_dir}")


if __name__ == "__main__":
    main()
