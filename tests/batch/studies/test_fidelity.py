from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bide
from bide.batch.views.fidelity import trust
from bide.common.units import DAY, HOUR, WEEK


def recorded_under(log, policy, site=None):
    """`log`, with the waits that a site with this policy and machine would have recorded."""
    waits = bide.replay(site or log, policy)["wait"]
    return replace(log, jobs=log.jobs.with_columns(recorded_wait=waits), recorded=None)


def test_the_sites_own_policy_gives_its_waits(log):
    found = bide.fidelity(recorded_under(log, "easy:sjf"), "easy:sjf").row(0, named=True)
    assert (found["verdict"], found["causes"], found["correlation"]) == ("close", [], 1)
    assert found["recorded"] == found["replayed"]


def test_the_figures_are_those_of_the_two_schedules(log):
    found = bide.fidelity(recorded_under(log, "strict")).row(0, named=True)
    week = ((log.jobs["submit"] - log.jobs["submit"][0]) // WEEK).to_numpy()
    assert found["period"] == "week"
    for side, policy in (("recorded", "strict"), ("replayed", "easy")):
        wait = bide.replay(log, policy)["wait"].to_numpy()
        figures = [wait.mean(), *np.quantile(wait, [0.5, 0.9, 0.99, 1])]
        assert list(found[side].values()) == pytest.approx(figures)
        by_week = [wait[week == each].mean() for each in np.unique(week)]
        assert [period[side] for period in found["periods"]] == pytest.approx(by_week)


@pytest.mark.parametrize(
    ("site", "policy", "procs", "verdict", "cause"),
    [
        (lambda log: log, "easy", 64, "far", "never had more than 32 of the 64"),
        (lambda log: log.with_procs(64), "easy", 32, "far", "had up to 64 processors in use"),
    ],
)
def test_a_replay_that_is_off_says_why(log, site, policy, procs, verdict, cause):
    found = bide.fidelity(recorded_under(log, policy, site(log)).with_procs(procs))
    assert found["verdict"][0] == verdict
    assert cause in found["causes"][0][0]


def test_a_mismatch_that_no_option_explains_points_to_calibrate(log, cli, tmp_path):
    site = recorded_under(log, "easy", log.with_downtime([(DAY, 60 * DAY, 32)]))
    assert bide.fidelity(site)["verdict", "causes"].row(0) == ("far", [])
    bide.write(site, tmp_path / "far.swf")
    bide.write(recorded_under(log, "easy"), tmp_path / "close.swf")
    assert "bide calibrate" in " ".join(cli("replay", tmp_path / "far.swf").out.split())
    assert "calibrate" not in cli("replay", tmp_path / "close.swf").out


def test_a_match_on_an_inferred_site_is_said_to_flatter_it(log):
    found = bide.fidelity(recorded_under(log, "easy")).row(0, named=True)
    assert "fitted" not in str([*trust(found)])
    assert "expect a poorer match" in str([*trust(found | {"inferred": True})])


def test_a_poor_verdict_on_equal_means_gives_its_other_grounds(log):
    found = bide.fidelity(recorded_under(log, "easy")).row(0, named=True)
    assert "means are near" not in str([*trust(found)])
    rough = found | {"verdict": "rough", "periods_alike": 1}
    assert (
        f"within a factor of two in 1 of {len(found['periods'])} weeks" in [*trust(rough)][1].text
    )
    doubled = found["replayed"] | {"mean": 2 * found["recorded"]["mean"]}
    assert "means are near" not in str([*trust(rough | {"replayed": doubled})])


def test_the_moving_mean_is_over_every_window_of_two_weeks(log):
    gap = pl.when(pl.int_range(pl.len()) > len(log) // 2).then(3 * WEEK).otherwise(0)
    site = recorded_under(
        replace(log, jobs=log.jobs.with_columns(pl.col("submit") + gap)), "strict"
    )
    hour = ((site.jobs["submit"] - site.jobs["submit"][0]) // HOUR).to_numpy()
    waits = site.jobs["recorded_wait"].to_numpy(), bide.replay(site)["wait"].to_numpy()
    windows = [(hour >= at) & (hour < at + 336) for at in range(hour[-1] - 334)]
    theirs, ours = (np.array([w[each].mean() for each in windows if each.any()]) for w in waits)
    found = bide.fidelity(site).row(0, named=True)
    assert found["moving_mean_error"] == pytest.approx(np.abs(ours - theirs).mean())
    relative = np.abs(ours[theirs > 0] / theirs[theirs > 0] - 1).mean()
    assert found["moving_mean_relative_error"] == pytest.approx(relative)
    assert bide.fidelity(site.window(0, 5))["moving_mean_error"][0] is None


def test_a_span_is_set_against_all_that_the_site_ran(log, tmp_path):
    site = recorded_under(log, "easy")
    bide.write(site, tmp_path / "site.swf")
    worst = site.jobs["recorded_wait"].arg_max()
    since, until = site.jobs["submit"][worst], site.jobs["submit"][worst + 100]
    whole = bide.read(tmp_path / "site.swf")
    for span in (whole.window(worst, 100), bide.read(whole.name, since=since, until=until)):
        causes = bide.fidelity(span)["causes"][0]
        assert "begins on an empty machine" in causes[0]


def test_the_terminal_says_so_and_only_where_waits_can_be_compared(log, log_file, cli, tmp_path):
    bide.write(recorded_under(log, "easy"), tmp_path / "site.swf")
    far = cli("replay", tmp_path / "site.swf", "--procs", 64).out
    assert "too far from the recorded waits to trust" in far
    assert "Likely cause: the site never had" in far
    for given in ([log_file], [tmp_path / "site.swf", "--load", 2]):
        assert cli("replay", *given, "--json").json["fidelity"] is None
    with pytest.raises(bide.InputError, match="no recorded waits"):
        bide.fidelity(log)
