"""``ood predict``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ood.core import ConfigError
from ood.core.progress import say
from ood.core.tables import write_csv
from ood.harness.compare import arguments
from ood.harness.compare.saved import TableModel
from ood.harness.compose import add_import_path


def main(argv: Sequence[str]) -> int:
    parser = arguments.parser_of("predict", "Score new rows with the model that `ood compare` saved.")
    parser.add_argument("model", type=arguments.path, metavar="DIR/model")
    parser.add_argument("files", type=arguments.path, nargs="+", metavar="FILE")
    parser.add_argument("--out", type=arguments.path, required=True, metavar="SCORES.csv")
    parser.add_argument("--level", type=float, help="the probability of a prediction interval (0.9)")
    parser.add_argument("--site", metavar="NAME", help="all rows are from this site, new or known")
    parser.add_argument("--adapt", type=arguments.path, metavar="FILE", help="a few labelled rows of the same sites")
    arguments.add_format(parser)
    args = parser.parse_intermixed_args(argv)
    if args.level is not None and not 0 < args.level < 1:
        parser.error("--level lies between 0 and 1, such as 0.9")
    if args.out.is_dir() or args.out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise ConfigError(f"--out {args.out} is not the name of a CSV file. Give one such as scores.csv.")
    if args.config_dir:
        add_import_path(args.config_dir.resolve())

    import pandas as pd

    saved, stated = TableModel.load(args.model, trusted=bool(args.config_dir)), arguments.format_of(args)
    if args.level is not None and saved.schema.target.classes:
        raise ConfigError("--level would have no effect: this model gives probabilities of classes. Leave it out.")
    cells = saved.read(args.files, **stated)
    for source in [sheet.path for sheet in cells.sheets] + [args.adapt] * bool(args.adapt):
        if args.out.exists() and source.exists() and args.out.samefile(source):
            raise ConfigError(f"--out would overwrite {source}. Name another file.")
    notes = list(cells.notes)
    if args.adapt:
        saved.adapt(saved.read([args.adapt], **stated), cells, args.site, notes)
    scores = saved.scores(saved.distribution(cells, args.site, notes), args.level or 0.9)

    features = {feature.key for feature in saved.schema.features}
    carried = {name: cells.text(key) for key, name in cells.names.items() if key not in features}
    place = {"file": [cells.sheets[index].path.name for index in cells.file]} if len(cells.sheets) > 1 else {}
    table = pd.DataFrame(place | (carried or {"row": 1 + np.arange(len(cells))}))
    table = table.rename(columns=lambda name: f"{name} (input)" if name in scores else name)
    write_csv(pd.concat([table, scores], axis=1), args.out)
    for note in notes:
        say(note)
    print(f"Scored {len(cells):,} rows with {saved.method}: {args.out}")
    return 0
