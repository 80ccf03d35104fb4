"""Every YAML file in conf/ and experiments/ builds and works."""

import numpy as np
import pytest
import yaml

from ood.core import ConfigError, Model
from ood.harness.compose import CONF, Composer
from ood.harness.experiments import PlannedExperiment
from ood.harness.jobs import plan, prepare_data


def names(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


REFUSED = {("clove", data) for data in names("data") if data != "colored_mnist"}
SHRINK = {"rows_per_environment": 10, "split": "region", "epochs": 1, "n_estimators": 3}


@pytest.fixture
def composer():
    with Composer.open() as composer:
        yield composer


@pytest.mark.parametrize("data", names("data"))
@pytest.mark.parametrize("model", names("model"))
def test_build_fit_predict_save_reload_and_repeat(model, data, composer, generated_data, tmp_path):
    overrides = [f"data={data}", f"model={model}", f"data_dir={generated_data}", "device=cpu"]
    config = composer.resolve(overrides).config
    overrides += [
        f"{g}.{key}={value}" for g in ("data", "model") for key, value in SHRINK.items() if key in getattr(config, g)
    ]
    if (model, data) in REFUSED:
        with pytest.raises(ConfigError, match="Models that fit"):
            plan(composer, overrides)
        return

    def fit(seed):
        job = plan(composer, [*overrides, f"seed={seed}"])
        prepare_data([job])
        benchmark = job.dataset.build(job.source, seed)
        assert (benchmark.task, benchmark["train"].input_kind) == (
            job.dataset.describe().task,
            job.dataset.describe().inputs,
        )
        assert list(benchmark.splits) == ["train", "val", "test_id", "test_ood"]
        return job.model.fit(benchmark["train"], benchmark["val"]), benchmark["test_ood"]

    def scores(fitted, rows):
        return fitted.predict(rows.inputs).log_prob(rows.target)

    fitted, test = fit(0)
    fitted.save(tmp_path / "model")
    loaded, expected = Model.load(tmp_path / "model", "cpu"), scores(fitted, test)
    assert np.isfinite(expected).all() and expected.shape == (len(test),)
    assert np.array_equal(scores(loaded, test), expected)
    assert np.array_equal(loaded.embed(test.inputs), fitted.embed(test.inputs))
    assert np.array_equal(scores(*fit(0)), expected)
    assert not np.array_equal(scores(*fit(1)), expected)


@pytest.mark.parametrize("model", names("model"))
def test_a_models_yaml_shows_every_key(model, composer):
    job = plan(composer, ["data=colored_mnist", f"model={model}"])
    assert set(job.config.model) == {"_target_", *job.model.settings()}


@pytest.mark.parametrize("profile", names("profile"))
@pytest.mark.parametrize("experiment", names("experiment"))
def test_every_experiment_plans_in_both_profiles_with_both_references(experiment, profile, composer):
    assert profile in yaml.safe_load((CONF / "experiment" / f"{experiment}.yaml").read_text())["profiles"]
    jobs = PlannedExperiment.of(composer, experiment, [f"profile={profile}", "seed=0"]).jobs
    assert {"constant", "linear"} < {job.chosen["model"] for job in jobs}
    assert len({job.setup_id for job in jobs}) == len(jobs)


def test_the_tradeoff_defaults_are_those_of_appendix_c1(composer):
    job = plan(composer, ["data=tradeoff", "model=irm"])
    model, data = job.model, job.dataset
    assert (model.hidden, model.epochs, model.batch_size, model.learning_rate) == ((32, 32), 20, 100, 0.01)
    assert (model.penalty_weight, data.train_environments, data.rows_per_environment) == (0.01, 50, 1000)
    assert plan(composer, ["profile=quick", "model.epochs=7"]).model.epochs == 7
