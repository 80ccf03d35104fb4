"""What a command prints, and what it writes to ``out``."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from ood.core import OodError
from ood.core.files import atomic_file, nearest_existing
from ood.core.ownership import check_replaceable, replacing
from ood.core.scores import SUMMARIES, round_of
from ood.core.tables import write_csv
from ood.evaluation.evaluator import COLUMNS
from ood.harness.runs.jobs import Job
from ood.harness.runs.store import RunFolder

if TYPE_CHECKING:
    import pandas as pd

_MAY_BE_POOLED_ONLY = ("auroc", "average_precision")  # if no environment has both classes
_PROVENANCE_NOTES = {
    "subset": "Subset: part of the official data, so not comparable with published results.",
    "stand-in": "Stand-in data: not the data set of the paper.",
}


def caveats(jobs: Sequence[Job]) -> list[str]:
    """What must be said wherever these runs are shown."""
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
    """The stored metrics of finished jobs, with a ``run`` column."""
    import pandas as pd

    folders = {RunFolder.of(job) for job in jobs}
    tables = [folder.metrics().assign(run=folder.key) for folder in sorted(folders, key=lambda folder: folder.key)]
    return pd.concat(tables) if tables else pd.DataFrame(columns=[*COLUMNS, "run"])


def show_run(job: Job) -> None:
    folder = RunFolder.of(job)
    record, metrics = folder.record(), _final(folder.metrics())
    print(f"{job.chosen['model']} on {job.chosen['data']} ({record['provenance']} data), seed {job.config.seed}")
    shown = (metrics["environment"] == "all") | (metrics["split"] == _hardest_split(metrics))
    # A metric of the pooled rows alone, such as a term of a decomposition, gets a line and not a column.
    summarised = metrics["metric"].isin([*metrics.loc[metrics["environment"] != "all", "metric"], *_MAY_BE_POOLED_ONLY])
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
    import pandas as pd

    rows = []
    for job in jobs:
        metrics = _final(RunFolder.of(job).metrics())
        pooled = metrics[(metrics["environment"] == "all") & (metrics["split"] == _hardest_split(metrics))]
        rows.append(pooled.assign(run=job.label))
    _print(pd.concat(rows), ["run", "split"])
    print(*caveats(jobs), f"Pooled over rows. Run folders: {jobs[0].config.store / 'runs'}", sep="\n")


def check_out(planned: Sequence[Job]) -> None:
    """Refuse, before the runs, what ``write_out`` would refuse after them."""
    for out, count in Counter(job.config.out for job in planned).items():
        if out is not None:
            check_replaceable(out, ["metrics.csv", "run.json"] if count == 1 else ["runs.csv"])


def write_out(planned: Sequence[Job], finished: Sequence[Job]) -> None:
    """``metrics.csv`` for a run with an ``out`` of its own; ``runs.csv`` for runs that share one."""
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


def check_writable(setting: str, folder: Path) -> None:
    """``setting`` is what the user types before another folder's name."""
    try:
        TemporaryFile(dir=nearest_existing(folder.absolute())).close()
    except OSError as error:
        raise OodError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder with {setting}DIR."
        ) from error


def copy_files(source: Path, folder: Path) -> None:
    """Put each file of ``source`` into ``folder``, whole or not at all. The folder keeps its permissions."""
    for path in filter(Path.is_file, source.rglob("*")):
        with atomic_file(folder / path.relative_to(source)) as scratch:
            shutil.copyfile(path, scratch)


def put_report(source: Path, folder: Path) -> None:
    """``copy_files``, but except in ``results/NAME/``, which is the project's own, only over an earlier report."""
    if folder.resolve().parent.parent == Path("results").resolve():
        return copy_files(source, folder)
    with replacing(folder) as scratch:
        copy_files(source, scratch)


def _describe(job: Job) -> dict[str, object]:
    folder = RunFolder.of(job)
    facts = {"seed": job.config.seed, "provenance": folder.record()["provenance"], "overrides": job.label}
    return {"run": folder.key, **job.chosen, **facts}


def _final(metrics: pd.DataFrame) -> pd.DataFrame:
    """Without the scores of earlier rounds, which are curves."""
    return metrics[[round_of(name)[1] is None for name in metrics["metric"]]] if len(metrics) else metrics


def _hardest_split(metrics: pd.DataFrame) -> str:
    names = list(metrics["split"].unique())
    return "test_ood" if "test_ood" in names or not names else names[-1]


def _print(rows: pd.DataFrame, index: list[str], columns: str = "metric") -> None:
    table = rows.pivot_table(index=index, columns=columns, values="value", sort=False)
    table = table.reindex(rows[index].drop_duplicates().set_index(index).index)
    print(
        table.reset_index().rename_axis(columns=None).to_string(index=False, na_rep="-", float_format="{:.4f}".format)
    )
