from pathlib import Path

import numpy as np
import pytest

from ood.core import ConfigError
from ood.core.quoting import quoted
from ood.harness.config.compose import Composer
from ood.harness.config.overrides import Sweep, protect_path

TABLE = ["data=table", "data.path=t.csv", "data.target=y"]


@pytest.fixture
def resolve():
    with Composer.open() as composer:
        yield lambda *overrides: composer.resolve([*TABLE, *map(protect_path, overrides)]).config


@pytest.mark.parametrize("name", ["${oc.env:HOME}", "cost ${x}", "${", "a${seed}b"])
def test_a_name_is_never_an_interpolation(resolve, name):
    for spelling in (name, f'"{name}"', f"'{name}'", quoted(name)):
        config = resolve(f"data.drop=[{spelling}]", f"data.target={spelling}", f"data.test_sites=[a,{spelling}]")
        assert (config.data["drop"], config.data["target"], config.data["test_sites"]) == ([name], name, ["a", name])


def test_any_quoted_text_comes_back(resolve):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(["\\", '"', "'", "${", "}", "$", ",", "é", " ", "]"], 6)) for _ in range(200)]
    listed = f"[{','.join(map(quoted, texts))}]"
    config = resolve(f"data.drop={listed}", f"data.other={listed}")
    assert config.data["drop"] == config.data["other"] == texts


def test_a_path_that_exists_is_literal_and_another_may_be_interpolated(resolve):
    Path("${seed}").mkdir()
    Path("${seed}/a,b.csv").touch()
    config = resolve("data.path=${seed}/a,b.csv", "store=${seed}/new", "data_dir=${seed}", "out=run ${seed}")
    assert config.data["path"] == "${seed}/a,b.csv"
    assert [config.store.parent.name, config.data_dir.name, config.out.name] == ["${seed}", "${seed}", "run 0"]


@pytest.mark.parametrize(
    "axes",
    ["seed=range(10000000)", "seed=shuffle(range(1000000000000))", "seed=range(400) a=range(0,1,0.001)"],
)
def test_a_sweep_past_the_limit_is_refused_before_it_is_listed(axes):
    with pytest.raises(ConfigError, match="the limit is 100,000"):
        Sweep.of(axes.split())


def test_the_methods_of_an_experiment_count_together(ood):
    assert "has 168,000 runs" in ood("experiment=tradeoff_risk", "seed=range(2000)", status=1).err
