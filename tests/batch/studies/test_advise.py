import math
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bide
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.studies.advice import holdout, study
from bide.batch.studies.advice.successive_halving import Standing, winner, with_prior
from bide.batch.views.advice import AdviceView
from tests.helpers import swf_row, workload
from tests.slurm.studies.test_deployable import CLUSTER, SITE

QUICK = {"effort": 100}
CLASSIC = QUICK | {"agents": "none"}


@pytest.fixture(scope="module")
def tricky(by_user):
    """Each user has two kinds of job, which last2 mixes up. Their requests are a second apart."""
    kind = pl.Series(np.random.default_rng(0).integers(2, size=len(by_user)))
    user = (pl.col("user") + kind) % 12
    return replace(by_user, jobs=by_user.jobs.with_columns(user=user, request=4000 + kind))


@pytest.fixture(scope="module")
def advice(tricky, tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    limits = {"max_wait_ratio": 100, "out": folder / "model", "report": folder / "page.html"}
    return bide.advise(tricky, **QUICK, **limits), folder


def test_where_only_history_tells_short_from_long_it_recommends_the_ranker(tricky, advice):
    found, folder = advice
    assert (found.verdict, found.recommended) == ("holds", found.model)
    again = bide.compare(tricky.part(0.5, 1), ["easy", folder / "model"])
    figures = ["policy", "jobs", "mean_bsld", "max_wait", "mean_bsld_ratio_low"]
    assert found.results[figures][:2].equals(again[figures])
    assert f"by {1 - again['mean_bsld_ratio'][1]:.0%} (95% interval" in str(found)
    assert found.model.best_simple in found.results["policy"]
    assert found.model.trained_on["jobs"] == 3000
    assert "the general ranker, adapted" in (folder / "page.html").read_text()


def test_the_evidence_equals_plain_replays(tricky, advice):
    found, later = advice[0], tricky.part(0.5, 1)
    both = bide.compare(later, ["easy", found.model], load=[0.9, 1, 1.1])
    ours = both.filter(pl.col("policy") != "easy")
    assert found.loads["load", "mean_bsld_ratio"].equals(ours["load", "mean_bsld_ratio"])
    for name, row in (("mean_wait", 1), ("mean_wait_baseline", 0)):
        mean = np.average(found.periods[name], weights=found.periods["jobs"])
        assert mean == pytest.approx(found.results["mean_wait"][row])


def test_the_losers_are_those_who_wait_longer(log):
    found = bide.advise(log, max_wait_ratio=100, **CLASSIC)
    before, after = (
        dict(bide.replay(log.part(0.5, 1), each).group_by("user").agg(pl.mean("wait")).rows())
        for each in ("easy", found.recommended)
    )
    losers = {int(user) for user in found.losers.filter(by="user")["group"]}
    assert losers == {user for user in before if after[user] > before[user]} != set()


@pytest.mark.parametrize("frame", ["periods", "losers", "tuning"])
def test_a_frame_with_no_rows_has_its_columns(log, frame):
    full = getattr(bide.advise(log, max_wait_ratio=100, **CLASSIC), frame)
    empty = getattr(bide.advise(log.window(0, 500)), frame)
    assert (len(full) > 0, len(empty), empty.schema) == (True, 0, full.schema)


def test_the_page_has_the_evidence(advice):
    page = (advice[1] / "page.html").read_text()
    for heading in ("How to put it in place", "Who loses", "At other loads", "How it was chosen"):
        assert heading in page


@pytest.mark.filterwarnings("ignore::bide.Caveat")
def test_the_second_half_changes_neither_the_choice_nor_the_model(log, tmp_path):
    """Through files, since cleaning takes missing limits and the size from the whole log."""
    rows = log.jobs["job_id", "submit", "run", "procs", "request", "user"].rows()
    rows = [(*row[:4], -1 if row[0] % 10 == 0 else row[4], row[5]) for row in rows]
    rng, half = random.Random(0), len(rows) // 2
    other = [
        (job, submit + 99_999, rng.randint(1, 9000), rng.randint(1, 40), 900_000, 1000 + job % 7)
        for job, submit, *_ in rows[half:]
    ]
    found, models = [], []
    for name, jobs, threads in (("a", rows, 1), ("b", rows[:half] + other, 2)):
        (tmp_path / name).mkdir()
        path, out = tmp_path / name / "jobs.swf", tmp_path / "model"
        path.write_text("".join(swf_row(*row[:5], user=row[5]) for row in jobs))
        outage = [(jobs[half][1], jobs[half][1] + 10**6, 32)] * (name == "b")
        read = bide.read(path).with_downtime(outage)
        found.append(bide.advise(read, out=out, threads=threads, effort=200))
        models.append(out.read_bytes())
    assert found[0].results["mean_wait"][0] != found[1].results["mean_wait"][0]
    assert repr(found[0].recommended) == repr(found[1].recommended) != "None"
    assert found[0].tuning.equals(found[1].tuning)
    assert models[0] == models[1]


@pytest.mark.filterwarnings("ignore:No epoch beat")
def test_with_promises_every_candidate_keeps_them(by_user):
    found = bide.advise(by_user, promises=True, max_wait_ratio=100, **QUICK)
    assert not found.tuning["policy"].str.contains("easy").any()
    assert {"easy", "conservative", "dc:sjf"} <= set(found.results["policy"])
    jobs = bide.replay(by_user.part(0.5, 1), found.recommended)
    assert (jobs["start"] <= jobs["promised_start"]).all()


@pytest.mark.parametrize(("losing", "begins"), [(0, "Use "), (5, "Use "), (23, "Most users")])
def test_the_headline_has_the_users_who_lose(advice, losing, begins):
    result, loser = advice[0]._result, holdout.Loser("user", "u", 1, 25, 2.0, 1.0, 0.0)
    evidence = result.evidence._replace(losers=[loser] * losing)
    headline = next(AdviceView(result._replace(evidence=evidence)).verdict()).text
    assert headline.startswith(begins)
    assert (f"{losing} of 25 users wait longer" in headline) == (losing > 0)


@pytest.mark.filterwarnings("ignore::bide.Caveat")
def test_advice_never_sees_the_run_time_of_a_job_without_a_limit(log):
    rows = log.jobs["submit", "run", "request", "procs", "user"].rows()
    longest = max(row[2] for row in rows)
    missing, limited = (
        workload([(*r[:2], r[2] if i % 6 else limit, *r[3:]) for i, r in enumerate(rows)], 32)
        for limit in (-1, longest)
    )
    ours, theirs = (bide.advise(each, **CLASSIC).results for each in (missing, limited))
    assert ours["policy", "mean_bsld"].equals(theirs["policy", "mean_bsld"])
    assert ours["share_run_times_seen"].max() == 0
    assert bide.compare(missing, "easy")["share_run_times_seen"][0] == pytest.approx(1 / 6, 0.01)


@pytest.mark.filterwarnings("ignore::bide.Caveat")
@pytest.mark.parametrize("mode", [{}, {"promises": True}, {"deployable": True}])
@pytest.mark.parametrize("wanted", ["holds", "unconfirmed", "over_limit", "keep", "unsupported"])
def test_every_verdict_has_a_page_in_every_mode(log, tmp_path, monkeypatch, mode, wanted):
    """The winner and the verdict are forced, since no one small log gives all five."""

    def winner(standings, baseline):
        if wanted == "keep":
            return standings[0]._replace(candidate=baseline)
        return next(each for each in standings if each.candidate != baseline)

    monkeypatch.setattr(study, "winner", winner)
    monkeypatch.setattr(holdout, "_verdict", lambda row, options: wanted)
    (config := tmp_path / "slurm.conf").write_text(CLUSTER + SITE)
    jobs, page = log.window(0, 900 if wanted == "unsupported" else 1500), tmp_path / "page.html"
    found = bide.advise(jobs, effort=1, agents="none", slurm_config=config, report=page, **mode)
    assert found.verdict == wanted
    assert "Who gains and who loses" in page.read_text()


def test_the_verdict_goes_by_the_interval_that_it_shows():
    found = bide.advise(bide.generate(3000, procs=32, seed=7), **CLASSIC)
    row = found.loads.row(1, named=True)
    assert (row["mean_bsld_diff_high"] > 0, row["mean_bsld_ratio_high"] < 1) == (True, True)
    assert found.verdict == "holds"


def test_the_model_and_the_report_may_not_share_a_file(cli, log_file, tmp_path):
    same = tmp_path / "same.html"
    assert cli("advise", log_file, "--out", same, "--report", same).refused("another output")
    with pytest.raises(bide.InputError, match="a file each"):
        bide.advise(bide.read(log_file), out=same, report=same)


def test_keep_what_you_have():
    """Jobs that are all alike wait as long in all under any order."""
    rng = random.Random(0)
    times = sorted(rng.randrange(2000 * 1200) for _ in range(2000))
    found = bide.advise(workload([(time, 3600, 3600, 1, 1) for time in times], 4), **CLASSIC)
    assert (found.verdict, found.recommended) == ("keep", "easy")
    assert str(found).startswith("Keep what you have: easy.")


def test_a_tighter_limit_gives_a_shorter_longest_wait(log):
    loose, tight = (bide.advise(log, max_wait_ratio=ratio, **CLASSIC) for ratio in (100, 1.5))
    longest = [
        each.tuning.filter(policy=each.recommended)["max_wait_ratio"][0] for each in (loose, tight)
    ]
    assert longest[1] < 1.5 < longest[0]


def test_a_limit_that_breaks_on_the_second_half_is_said():
    """Later on, a stream of short jobs keeps a long one waiting under any short-first order."""
    rng = random.Random(0)
    times = sorted(rng.randrange(1500 * 600) for _ in range(1500))
    early = [(time, run := rng.choice([20, 20, 20, 1500]), run, 1, 1) for time in times]
    late = [(1_000_000 + 500 * job, 501, 501, 1, 1) for job in range(1499)]
    log = workload([*early, *late[:1], (1_000_001, 600, 600, 1, 1), *late[1:]], 1)
    found = bide.advise(log, max_wait_ratio=20, **CLASSIC)
    assert found.verdict == "over_limit"
    assert "breaks a limit" in str(found)
    assert "breaks a limit" in found._repr_html_().partition("<table>")[0]


def _standing(spec, bsld, excess=0.0):
    return Standing(parse_policy(spec), len(bsld), {}, np.log(bsld), excess)


@pytest.mark.parametrize(
    ("simple", "excess", "wins"),
    [
        ([0.51, 0.51, 0.51, 0.51], 0, True),
        ([0.3, 0.9, 0.4, 0.8], 0, True),
        ([0.6, 0.6, 0.61, 0.6], 0, False),
        ([0.5, 0.5, 0.5, 0.5], math.log(1.1), False),
    ],
)
def test_the_simpler_wins_unless_it_is_clearly_worse_or_past_a_limit(simple, excess, wins):
    standings = [
        _standing("easy:saf,starve=1d,predict=last2", [0.5] * 4),
        _standing("easy:saf", simple, excess),
    ]
    assert winner(standings, Policy("easy")) is standings[wins]


@pytest.mark.parametrize(
    ("classic", "ranker", "excess", "wins"),
    [
        (0.5, 0.5, 0, True),
        (0.5, 0.53, 0, True),
        (0.5, 0.7, 0, False),
        (0.5, 0.3, 0.1, False),
        (1, 0.99, 0, False),
    ],
)
def test_the_prior_favours_the_general_ranker_but_excuses_nothing(classic, ranker, excess, wins):
    chosen = _standing("easy:saf", [classic] * 4)
    general = _standing("easy", [ranker] * 4, excess)._replace(candidate=bide.load("general"))
    assert with_prior(chosen, [chosen, general]) is (general if wins else chosen)


def _without_requests(log, share):
    known = pl.int_range(pl.len()) % 100 >= 100 * share
    return replace(log, jobs=log.jobs.with_columns(has_request=known))


@pytest.mark.filterwarnings("ignore::bide.Caveat")
@pytest.mark.parametrize(
    ("weaken", "reason"),
    [
        (lambda log: log.window(0, 999), "Too few jobs: it has 999"),
        (lambda log: log.with_procs(2000), "Hardly any waiting"),
        (lambda log: _without_requests(log, 0.21), "Too many missing time limits: 21%"),
        (lambda log: log.with_load(100), "Too few days"),
    ],
)
def test_a_weak_log_gets_no_verdict(log, weaken, reason):
    found = bide.advise(weaken(log), effort=1, agents="none")
    assert (found.verdict, found.recommended) == ("unsupported", None)
    assert reason in str(found)
    assert found.results["policy"][0] == "easy"


@pytest.mark.filterwarnings("ignore::bide.Caveat")
def test_a_fifth_of_the_requests_may_be_missing(log):
    assert bide.advise(_without_requests(log, 0.2), effort=1, agents="none").recommended


def test_no_verdict_is_no_error(cli, log_file, tmp_path):
    flags = ["--part", "0:0.1", "--out", tmp_path / "m", "--report", tmp_path / "page.html"]
    ran = cli("advise", log_file, *flags, "--json")
    assert (ran.json["recommended"], ran.json["verdict"]) == (None, "unsupported")
    assert "was not written" in ran.err
    assert "cannot support a verdict" in (tmp_path / "page.html").read_text()
    assert "cannot support a verdict" in cli("advise", log_file, *flags).out


def test_a_policy_of_your_own_takes_part(log):
    found = bide.advise(log, policies="easy:saf,predict=exact", max_wait_ratio=100, **CLASSIC)
    assert found.recommended == "easy:saf,predict=exact"
    assert found.results.filter(policy=found.recommended)["sees_run_times"][0]
    assert str(found).startswith("With true run times")


def test_a_model_that_saw_the_second_half_is_refused(log, model):
    with pytest.raises(bide.InputError, match="1,000 jobs of the second half"):
        bide.advise(log.part(0, 0.5), policies=[model])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--promises", "--deployable"], "not both"),
        (["--deployable", "--agents", "ranker"], "cannot run ranker"),
        (["--deployable", "--out", "m"], "trains none"),
        (["--deployable", "-p", "dc:sjf"], "cannot be set to do dc:sjf"),
        (["--promises", "-p", "easy"], "promises no start times"),
        (["--agents", "rankr"], "ranker"),
        (["--effort", "0"], "effort"),
        (["--max-wait-ratio", "nan"], "max_wait_ratio"),
        (["--metric", "max_bsld"], "metric"),
    ],
)
def test_refusals(cli, log_file, flags, words):
    assert cli("advise", log_file, *flags).refused(words)
