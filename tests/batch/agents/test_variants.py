"""What makes an inspector or IRLS safe, and how the other variants differ."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bide
from bide.batch.agents.inspector.rollout import EpisodeRunner, inspector_driver
from bide.batch.agents.inspector.rules import Rule
from bide.batch.agents.inspector.settings import InspectorSettings
from bide.batch.agents.inspector.validation import SAFE_LOADS
from bide.batch.agents.interface import kept_epoch
from bide.batch.agents.picker.rewards import Objective, Prices, new_meter, read_meter, reset_meter
from bide.batch.engine.loop import advance
from bide.batch.engine.simulation import Simulator
from bide.batch.engine.state import new_state
from bide.batch.policy.spec import parse_policy
from bide.batch.studies.train import settle_settings
from tests.helpers import QUICK_PICKER, workload

pytestmark = pytest.mark.filterwarnings("ignore:No epoch")
TINY = {"epochs": 1, "episodes": 8, "episode_jobs": 32}
# The second job waits for ten hours in arrival order.
TEN_HOURS = [(0, 36_000, 36_000, 4), (0, 10, 10, 4)]


def always_rejecting(settings):
    weights = np.zeros(settings.weight_count({}), np.float32)
    weights[-1] = 100
    return weights


@pytest.mark.parametrize(
    ("agent", "given", "base"),
    [
        ("inspector", {}, "easy:sjf,starve=5h"),
        ("inspector", {"base": "strict:f1"}, "strict:f1,starve=20h"),
        ("inspector", {"base": "easy,starve=3d"}, "easy,starve=3d"),
        ("inspector", {"starve": "none"}, "easy:sjf"),
        ("inspector", {"variant": "published"}, "easy:sjf"),
        ("irls", {}, "easy,starve=5h"),
        ("irls", {"starve": "2d"}, "easy,starve=2d"),
        ("dras", {"variant": "published"}, "easy"),
        ("dras", {"variant": "published", "starve": "auto"}, "easy,starve=5h"),
    ],
)
def test_the_bound_comes_from_the_training_jobs_unless_it_is_given(agent, given, base):
    settings = settle_settings(agent, given, None, None)[1].fitted_to(workload(TEN_HOURS, 4))
    assert settings.base == base
    assert settings.changed(given) == settings.changed({}) == settings  # so it can be resumed


@pytest.mark.parametrize(
    ("variant", "waits"),
    [("safe", [1260, 1210]), ("published", [42_660, 85_210]), ("authors", [60, 10])],
)
def test_how_long_each_variant_may_reject(variant, waits):
    """The safe one stops at the bound, and the authors' once the machine would stay empty."""
    settings = InspectorSettings(base="strict,starve=20m", variant=variant)
    jobs = workload([(0, 10, 10, 1), (60, 10, 10, 1)], 1)
    driver = inspector_driver("", settings, always_rejecting(settings))
    assert Simulator(jobs, driver).replay().wait.tolist() == waits


def test_jobs_go_on_arriving_behind_the_scored_ones_of_a_safe_episode():
    long, short = (1000, 1000, 1), (50, 50, 1)
    jobs = workload([(0, *short), (1, *long), (2, *short), (3, *short), (4, *short)], 1)

    def figures(variant):
        settings = InspectorSettings(base="strict:sjf", variant=variant)
        runner = EpisodeRunner(jobs, settings, 2, threads=1)
        played = runner.play(always_rejecting(settings), np.array([0]), inspected=False)
        return [figure[0] for figure in played[:3]]

    assert figures("published") == pytest.approx([(1 + 1.049) / 2, 1, 49])
    assert figures("safe") == pytest.approx([(1 + 1.099) / 2, 1050 / 1100, 99])


def test_a_rule_keeps_room_from_long_jobs_for_a_while():
    settings = InspectorSettings(base="strict", variant="published")
    rows = [(0, 500, 500, 10), (10**5, 5000, 5000, 7), (2 * 10**5, 5000, 5000, 9)]
    runner = EpisodeRunner(workload(rows, 10), settings, 1, threads=1)
    rule = Rule(long=600.0, room=0.2, patience=4)
    played = runner.play(always_rejecting(settings), np.arange(3), rule=rule)
    assert played.longest_waits.tolist() == [0, 0, 2400]


def test_an_epoch_within_the_limits_is_kept_before_any_better_one():
    settings = InspectorSettings(base="easy,starve=1h", utilization_loss=2)
    costs = [(2, 15_000), (2.5, 0), (0, 18_000), (-1, 10)]
    rows = [settings.costs(loss, longest, 10_000) for loss, longest in costs]
    curve = pl.DataFrame(rows).with_columns(
        epoch=pl.int_range(4), validation=pl.Series([7.0, 1, 2, 8])
    )
    assert curve["overrun"].to_list() == pytest.approx([0, 0.5, 0.2, 0])
    assert [kept_epoch(each)["epoch"] for each in (curve, curve[1:3])] == [0, 2]
    assert kept_epoch(curve.drop("overrun"))["epoch"] == 1
    overall = curve.with_columns(overall=pl.Series([0.9, 0.1, 0.1, 0.8]))
    kept = [kept_epoch(overall.with_columns(validation_base=base))["epoch"] for base in (9, 7.5)]
    assert kept == [3, 0]


def test_a_picker_pays_for_work_that_waits_and_for_waits_past_the_bound():
    state = new_state(workload(TEN_HOURS, 4), parse_policy("easy,starve=9h"))
    meter = new_meter(Objective.WAIT, (0, 0, 0), 2, Prices(work=1e-6, overdue=0.01))
    reset_meter(meter, state)
    advance(state)
    assert read_meter(meter, state) == pytest.approx(-(10 + 36_000 * 40e-6 + 36))


def test_a_safe_inspector_gains_within_its_limits(log):
    base = "strict:sjf,commit=yes"
    model = bide.train(log.part(0, 0.5), base=base, epochs=10)
    assert model.validation["overrun"] == 0
    assert bide.train(log.part(0.5, 0.6), start_from=model, **TINY).base == model.base != base
    row = bide.compare(log.part(0.5, 1), [base, model], windows="100x256").row(1, named=True)
    assert row["mean_bsld_ratio_high"] < 1
    assert row["utilization_diff"] > -0.02


def test_a_safe_picker_gains_and_starves_no_job(by_user):
    past, future = by_user.split(0.5)
    model = bide.train(past, "irls-0", **QUICK_PICKER | {"variant": "safe", "epochs": 5})
    row = bide.compare(future, ["easy", model]).row(1, named=True)
    assert row["mean_bsld_ratio_high"] < 1
    assert row["max_wait_ratio"] < 2


def test_over_a_base_that_backfills_one_whole_run_counts_too(log):
    jobs = log.window(0, 600)
    model = bide.train(jobs, init="random", **TINY)
    with pytest.warns(bide.Caveat, match="was trained on"):
        table = bide.compare(jobs, [model.base, model], load=SAFE_LOADS)
    means = table.group_by("policy", maintain_order=True).agg(pl.mean("mean_bsld"))
    base, ours = means["mean_bsld"]
    assert kept_epoch(model.curve)["overall"] >= ours / base - 1e-9


def test_the_authors_variant_says_that_it_sees_the_end_of_the_arrivals(log, tmp_path):
    with pytest.warns(bide.Caveat, match="knows when the last job has arrived"):
        bide.train(log.window(0, 200), variant="authors", out=tmp_path / "model", **TINY)
    assert bide.load(tmp_path / "model").settings.variant == "authors"


def test_a_stored_model_is_of_the_published_variant_until_it_is_made_safe(log):
    stored = bide.load(Path(__file__).parents[2] / "fixtures" / "inspector-v1.safetensors")
    assert stored.settings.variant == "published"
    safe = bide.train(log.window(0, 200), start_from=stored, variant="safe", **TINY)
    assert "starve=" in safe.base and "overrun" in safe.validation
