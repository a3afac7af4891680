from dataclasses import replace

import polars as pl
import pytest

import bide
from bide.batch.studies.baseline import GRID

QUICK = {"base": "strict:sjf,commit=yes", "epochs": 12, "episodes": 64, "episode_jobs": 64}
pytestmark = pytest.mark.filterwarnings("ignore:No epoch beat")


def test_training_beats_the_base_on_unseen_jobs(log, model):
    row = bide.compare(log.part(0.5, 1), [model.base, model], windows="100x128").row(1, named=True)
    assert row["mean_bsld_diff_high"] < 0
    assert model.curve["epoch"].to_list() == list(range(1, 41))
    assert model.curve["rejection_rate"].is_between(0, 1, closed="none").all()


def test_the_kept_weights_are_those_of_the_best_validated_epoch(log):
    small = log.window(0, 512)  # its validation slice is one window
    model = bide.train(small, **QUICK | {"epochs": 30, "variant": "published"})
    with pytest.warns(bide.Caveat, match="was trained on"):
        base, ours = bide.compare(small.part(0.75, 1), [model.base, model])["mean_bsld"]
    assert ours == pytest.approx(model.curve["validation"].min())
    assert [model.validation["model"], model.validation["base"]] == pytest.approx([ours, base])


@pytest.mark.parametrize("reward", ["percentage", "difference", "winloss"])
@pytest.mark.slow
def test_each_reward_rises_with_training(log, reward):
    options = QUICK | {"reward": reward, "init": "random", "epochs": 60}
    rewards = bide.train(log.with_exact_requests(), **options).curve["reward"]
    assert rewards[-20:].mean() > rewards[:20].mean()


def test_the_validation_slice_is_never_learned_from(log):
    late = pl.int_range(pl.len()) >= 3000
    other = replace(log, jobs=log.jobs.with_columns(run=pl.when(late).then(1).otherwise("run")))
    ours, theirs = (bide.train(jobs, **QUICK).curve for jobs in (log, other))
    assert ours["reward"].equals(theirs["reward"])
    assert not ours["validation"].equals(theirs["validation"])


def test_the_seed_decides_the_model_file_and_the_threads_do_not(log, tmp_path):
    files = []
    for seed, threads in ((1, 1), (1, 3), (2, 1)):
        bide.train(log, **QUICK, seed=seed, threads=threads, out=tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1] != files[2]


def test_an_interrupted_training_resumes_to_the_same_file(log, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    bide.train(log, **QUICK, out=whole)

    def interrupt(step, done):
        if step == "Training" and done > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bide.train(log, **QUICK, out=broken, progress=interrupt)
    assert bide.load(broken).curve["epoch"][-1] == 7
    bide.train(log, resume=True, out=broken)
    assert broken.read_bytes() == whole.read_bytes()


def test_resuming_needs_the_same_jobs_and_settings(log, model):
    with pytest.raises(bide.InputError, match="other jobs"):
        bide.train(log, resume=model)
    with pytest.raises(bide.InputError, match="metric bsld, not wait"):
        bide.train(log.part(0, 0.5), resume=model, metric="wait")


def test_an_inspector_trains_further_on_other_jobs(log, model):
    further = bide.train(log.part(0.5, 1), start_from=model, epochs=2)
    assert (further.base, further.curve["epoch"].to_list()) == (model.base, [0, 1, 2])
    assert further.curve["validation"][0] < further.curve["validation_base"][0]
    with pytest.raises(bide.InputError, match="features full, not raw"):
        bide.train(log, start_from=model, features="raw")


def test_it_says_so_when_nothing_beats_the_base():
    idle = bide.generate(300, procs=1, utilization=0.01)
    with pytest.warns(bide.Caveat, match="No epoch beat the base"):
        bide.train(idle, epochs=1, episodes=8, metric="wait")


def test_the_best_simple_policy_is_the_best_of_the_grid_on_the_training_jobs(log, model):
    table = bide.compare(log.part(0, 0.5), [model.best_simple, *GRID])
    assert table["mean_bsld"][0] == table["mean_bsld"].min()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "inspecter"}, "Did you mean 'inspector'"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"metric": "bsdl"}, "Did you mean 'bsld'"),
        ({"base": "easy,inspect=fit"}, "Drop inspect=fit"),
        ({"variant": "publish"}, "Did you mean 'published'"),
        ({"agent": "irls", "variant": "authors"}, "variant"),
        ({"utilization_loss": -1}, "utilization_loss must be"),
        ({"starve": "0s"}, "none is left to inspect"),
        ({"epochs": 0}, "epochs must be"),
        ({"episode_jobs": 3500}, "too few"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
    ],
)
def test_bad_settings_are_refused(log, options, message):
    with pytest.raises(bide.InputError, match=message):
        bide.train(log, **options)
