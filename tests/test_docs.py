"""The examples in the docs run as they are written."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from tests.samples import ROOT, molecule_lines, write_images, write_lines


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "runs"),
    [("docs/configuration.md", 5), ("docs/extending.md", 2), ("docs/experiments.md", 8), ("docs/own-data.md", 3)],
)
def test_commands(ood, page, runs):
    write_lines(Path("assay.csv"), ["smiles,active", *molecule_lines()[1:]])
    write_images(Path("scans"))
    for name, content in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    for line in "".join(blocks(page, "sh")).splitlines():
        ood(*shlex.split(line)[1:])
    assert len(ood.folders) == runs


def test_the_pages_for_analysts(ood):
    names = {}
    for page in ("quick-start", "compare", "tables"):
        text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, names)
            for line in code.splitlines() * (language == "sh"):
                ood(*shlex.split(line)[1:])
    assert len(names["scores"]) == len(Path("scores.csv").read_text().splitlines()) - 1 == 50 and len(ood.folders) == 3


def test_the_api_examples():
    names = {}
    exec("\n".join(blocks("docs/api.md", "python")), names)
    assert names["search"].best_score_ > 0.7 and ((names["probabilities"] > 0.5).numpy() == names["y"]).mean() > 0.7


def test_the_example_of_a_new_site():
    names = {}
    exec("\n".join(blocks("docs/new-sites.md", "python")), names)
    alone, together, adapted = (
        ((names[n] - names["y"][names["new"]]) ** 2).mean() for n in ("alone", "together", "adapted")
    )
    assert max(together, adapted) < alone


def test_the_ngmm_examples():
    names = {}
    exec("\n".join(blocks("docs/ngmm.md", "python")), names)
    assert names["glmm"].coef_ == pytest.approx([1, 0], abs=0.25)
    assert names["sigma"].grad is not None


def test_the_information_example():
    names = {}
    exec("\n".join(blocks("docs/information.md", "python")), names)
    assert names["found"].low > 0 and names["found"].p_value == 0.01


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "path",
    [path for path in sorted((ROOT / "ood").rglob("*.py")) if ">>>" in path.read_text("utf-8")],
    ids=lambda p: p.stem,
)
def test_the_examples_in_docstrings(path, ood):
    found = doctest.testmod(
        import_module(".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"))
    )
    assert found.attempted and not found.failed
