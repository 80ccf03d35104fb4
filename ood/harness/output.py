"""This module prints a command's results, and writes them to ``out``."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.core.files import atomic_file
from ood.core.ownership import check_replaceable, replacing
from ood.core.scores import SUMMARIES, round_of
from ood.core.tables import write_csv
from ood.evaluation.evaluator import COLUMNS
from ood.harness.runs.jobs import Job
from ood.harness.runs.store import RunFolder, hardest_split

if TYPE_CHECKING:
    import pandas as pd

_MAY_BE_POOLED_ONLY = ("auroc", "average_precision")  # if no environment has both classes
_PROVENANCE_NOTES = {
    "subset": "Subset: part of the official data, so not comparable with published results.",
    "stand-in": "Stand-in data: not the data set of the paper.",
}


def caveats(jobs: Sequence[Job]) -> list[str]:
    """Return what must be said wherever these runs are shown."""
    profiles = sorted({job.config.profile.name for job in jobs if job.config.profile.reduced})
    records = [RunFolder.of(job).record() for job in jobs]
    kinds = {record["provenance"] for record in records}
    notes = [f"Reduced size (profile={name}): not the paper's protocol." for name in profiles]
    notes += [note for kind, note in _PROVENANCE_NOTES.items() if kind in kinds]
    if readers := sorted({job.chosen["model"] for job in jobs if job.model.reads_context}):
        notes.append(
            f"† Also reads each test environment's unlabelled rows, unlike the papers' methods: {', '.join(readers)}."
        )
    records += [RunFolder.of(job).evaluation() for job in jobs]
    return notes + list(dict.fromkeys(note for record in records for note in record.get("notes", [])))


def scores(jobs: Sequence[Job]) -> pd.DataFrame:
    """Return the stored metrics of finished jobs, with a ``run`` column."""
    import pandas as pd

    folders = {RunFolder.of(job) for job in jobs}
    tables = [folder.metrics().assign(run=folder.key) for folder in sorted(folders, key=lambda folder: folder.key)]
    return pd.concat(tables) if tables else pd.DataFrame(columns=[*COLUMNS, "run"])


def show_run(job: Job) -> None:
    """Print one run's scores."""
    folder = RunFolder.of(job)
    record, metrics = folder.record(), _final(folder.metrics())
    title = f"{job.chosen['model']} on {job.chosen['data']} ({record['provenance']} data)"
    print(f"{title}, seed {job.config.seed}, on {_device(record)}")
    shown = (metrics["environment"] == "all") | (metrics["split"] == hardest_split(metrics))
    # A metric of the pooled rows alone, such as a term of a decomposition, gets a line and not a column.
    summarised = metrics["metric"].isin([*metrics.loc[metrics["environment"] != "all", "metric"], *_MAY_BE_POOLED_ONLY])
    if "all" not in set(metrics["environment"]):  # the protocol's runs have a few scores, none of them pooled
        if len(metrics):
            _print(metrics, ["split", "environment"])
    else:
        if summarised.any():
            _print(metrics[shown & summarised & metrics["environment"].isin(SUMMARIES)], ["split", "environment"])
            print("all: pooled rows; mean and worst: over environments")
        if not summarised.all():
            _print(metrics[~summarised], ["metric"], columns="split")
    print("fit: " + ", ".join(f"{name} {value:.4g}" for name, value in record["summary"].items()))
    print(*caveats([job]), f"Run folder: {folder.path}", sep="\n")
    if job.config.out is None:
        print(f"Metrics: {folder.scores / 'metrics.csv'}")


def show_sweep(jobs: Sequence[Job]) -> None:
    """Print a line of pooled scores for each run, and their means over the seeds."""
    import pandas as pd

    rows = []
    for job in jobs:
        metrics = _final(RunFolder.of(job).metrics())
        metrics = metrics[metrics["split"] == hardest_split(metrics)]
        if "all" in set(metrics["environment"]):
            metrics = metrics[metrics["environment"] == "all"]
        setting = re.sub(r"(^| )seed=\S+", "", job.label).strip() or job.chosen["model"]
        rows.append(metrics.assign(run=job.label, setting=setting, seed=job.config.seed))
    _print(table := pd.concat(rows), ["run", "split"])
    if table["seed"].nunique() > 1:
        _print_means(table)
    print(f"Trained on: {', '.join(sorted({_device(RunFolder.of(job).record()) for job in jobs}))}")
    print(*caveats(jobs), f"Pooled over rows. Run folders: {jobs[0].config.store / 'runs'}", sep="\n")


def check_out(planned: Sequence[Job]) -> None:
    """Refuse, before the runs, what ``write_out`` would refuse after them."""
    for out, count in Counter(job.config.out for job in planned).items():
        if out is not None:
            check_replaceable(out, ["metrics.csv", "run.json"] if count == 1 else ["runs.csv"])


def write_out(planned: Sequence[Job], finished: Sequence[Job]) -> None:
    """Write ``metrics.csv`` for a run with an ``out`` of its own, and ``runs.csv`` for runs that share one."""
    import pandas as pd

    for out, count in Counter(job.config.out for job in planned).items():
        jobs = [job for job in finished if job.config.out == out]
        if out is None or not jobs:
            continue
        with replacing(out) as scratch:
            if count == 1:
                folder = RunFolder.of(jobs[0])
                write_csv(folder.metrics(), scratch / "metrics.csv")
                (scratch / "run.json").write_bytes((folder.path / "run.json").read_bytes())
            else:
                write_csv(pd.DataFrame(map(_describe, jobs)).merge(scores(jobs), on="run"), scratch / "runs.csv")
        path = out / ("metrics.csv" if count == 1 else "runs.csv")
        print(f"Metrics: {path}")


def copy_files(source: Path, folder: Path) -> None:
    """Put each file of ``source`` into ``folder``, whole or not at all. The folder keeps its permissions."""
    for path in filter(Path.is_file, source.rglob("*")):
        with atomic_file(folder / path.relative_to(source)) as scratch:
            shutil.copyfile(path, scratch)


def put_report(source: Path, folder: Path) -> None:
    """Copy a report into a folder. Outside ``results/NAME/`` it may replace only files that ood has written."""
    if folder.resolve().parent.parent == Path("results").resolve():
        return copy_files(source, folder)
    with replacing(folder) as scratch:
        copy_files(source, scratch)


def _device(record: Mapping[str, Any]) -> str:
    return str(record.get("device_name", record["device"]))


def _describe(job: Job) -> dict[str, object]:
    folder = RunFolder.of(job)
    facts = {"seed": job.config.seed, "provenance": folder.record()["provenance"], "overrides": job.label}
    return {"run": folder.key, **job.chosen, **facts}


def _final(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return the metrics without those of earlier rounds, which are curves."""
    return metrics[[round_of(name)[1] is None for name in metrics["metric"]]] if len(metrics) else metrics


def _print_means(rows: pd.DataFrame) -> None:
    """Print each setting's mean over its seeds, with half the width of Student's 95% interval."""
    from scipy.special import stdtrit

    by_seed = rows.groupby(["setting", "metric", "seed"], sort=False)["value"].mean()
    moments = by_seed.groupby(["setting", "metric"], sort=False).agg(["mean", "sem", "count"])
    half_widths = stdtrit(moments["count"] - 1, 0.975) * moments["sem"]
    moments["text"] = [
        f"{mean:.4f} ± {half_width:.4f}" if count > 1 else f"{mean:.4f}"
        for mean, half_width, count in zip(moments["mean"], half_widths, moments["count"], strict=True)
    ]
    table = moments["text"].unstack().reindex(index=rows["setting"].unique(), columns=rows["metric"].unique())
    table.insert(0, "seeds", rows.groupby("setting")["seed"].nunique())
    print("\nMeans over the seeds, ± half of a 95% interval:")
    print(table.rename_axis(index="setting", columns=None).reset_index().to_string(index=False, na_rep="-"))


def _print(rows: pd.DataFrame, index: list[str], columns: str = "metric") -> None:
    table = rows.pivot_table(index=index, columns=columns, values="value", sort=False)
    table = table.reindex(rows[index].drop_duplicates().set_index(index).index)
    print(
        table.reset_index().rename_axis(columns=None).to_string(index=False, na_rep="-", float_format="{:.4f}".format)
    )
