"""Default policies are bounded by their work, and named ones always run."""

import pytest

import bide
from bide.batch.engine.simulation import Simulator
from bide.batch.policy.spec import parse_policy
from bide.batch.studies.baseline import GRID, best_simple_policy
from bide.batch.studies.comparison import DEFAULT_POLICIES
from bide.batch.studies.sweep.grid import Conditions
from bide.batch.studies.sweep.runner import _replay_cell
from bide.common.progress import silent

FAR_TOO_MANY = 5000  # pauses, where a default policy may have 150
ADVICE = {"effort": 100, "max_wait_ratio": 100}


@pytest.fixture
def slow(monkeypatch):
    """Adds as many pauses to each replay as a function of its policy and its workload says."""
    create, replay = Simulator.__init__, Simulator.replay

    def install(pauses):
        def created(self, workload, driver, *more):
            create(self, workload, driver, *more)
            self.pauses = pauses(driver.label, workload)

        def replayed(self, first=0, progress=silent, watch=None):
            for _ in range(self.pauses):
                progress("", 0.0)
            return replay(self, first, progress, watch)

        monkeypatch.setattr(Simulator, "__init__", created)
        monkeypatch.setattr(Simulator, "replay", replayed)

    return install


@pytest.mark.parametrize("threads", [1, 3])
def test_compare_leaves_out_a_slow_default_and_says_how_to_ask(cli, log_file, slow, threads):
    before = cli("compare", log_file, "--json").json
    slow(lambda label, _: FAR_TOO_MANY * (label == "conservative"))
    after = cli("compare", log_file, "--threads", threads, "--json").json
    flags = ["--policy", "easy", "--policy", "conservative"]
    assert before["left_out"] == []
    assert after["left_out"] == [{"policy": "conservative", "ask_with": flags}]
    assert [row | {"seconds": 0} for row in after["results"]] == [
        row | {"seconds": 0} for row in before["results"] if row["policy"] != "conservative"
    ]
    assert " ".join(flags) in cli("compare", log_file, "--by", "width").out
    named = cli("compare", log_file, *flags, "--json").json
    assert (named["left_out"], named["results"][1]["policy"]) == ([], "conservative")


@pytest.mark.parametrize("threads", [1, 8])
def test_slow_means_far_slower_than_the_first(log, slow, threads):
    slow(lambda label, _: {"easy": 1000, "dc:sjf": 3100}.get(label, 2900))
    with pytest.warns(bide.Caveat, match="the rest: dc:sjf. A policy that you name"):
        found = bide.compare(log, threads=threads)
    assert tuple(found["policy"]) == DEFAULT_POLICIES[:-1]


def test_a_policy_that_is_slow_at_one_load_is_left_out_at_all(log, slow):
    slow(lambda label, jobs: FAR_TOO_MANY * (label == "strict" and jobs.load > 1))
    with pytest.warns(bide.Caveat, match="the rest: strict"):
        found = bide.compare(log, load=[1, 1.1])
    assert list(found["policy"]) == [each for each in DEFAULT_POLICIES if each != "strict"] * 2


def test_a_slow_baseline_of_a_model_is_left_out(cli, log_file, model, slow):
    slow(lambda label, _: FAR_TOO_MANY * (label == model.best_simple))
    words = "compare", log_file, "--part", "0.5:1", "--policy", model.label
    found = cli(*words, "--json").json
    assert [row["role"] for row in found["learned"]] == ["base"]
    assert [row["policy"] for row in found["left_out"]] == [model.best_simple]
    assert "best simple policy was" not in cli(*words).out


def test_tuning_tries_a_slow_policy_once_and_takes_the_best_of_the_rest(log, slow):
    rest = [each for each in GRID if "sjf," not in each and not each.startswith("dc")]
    best, tried = bide.compare(log, rest).sort("mean_bsld")["policy"][0], []
    slow(lambda label, _: tried.append(label) or FAR_TOO_MANY * (label not in rest))
    with pytest.warns(bide.Caveat, match="is the best of 32 simple policies. Another 18"):
        assert best_simple_policy(log, "bsld", 2, silent) == best
    assert len(tried) == 32 + 2 + 4


def test_tuning_ends_early_if_all_are_rather_slow(log, slow):
    slow(lambda *_: 100)
    with pytest.warns(bide.Caveat, match="the best of 14 simple policies"):
        best_simple_policy(log, "bsld", 2, silent)


def test_a_sweep_stops_a_slow_default(log, slow):
    slow(lambda label, _: FAR_TOO_MANY * (label == "strict"))
    cell = Conditions(procs=log.procs, load=1, seed=0, windows=None, trim=0), parse_policy("strict")
    with pytest.raises(bide.InputError, match="the rest: strict"):
        _replay_cell(*cell, parse_policy("easy"), log, ())
    assert _replay_cell(*cell, None, log, ())["policy"] == "strict"


@pytest.mark.parametrize("half", [0, 1])
def test_advice_passes_over_a_winner_that_is_too_slow(log, slow, half):
    options, middle = ADVICE | {"agents": "none"}, log.jobs["job_id"][len(log) // 2]
    winner = bide.advise(log, **options).recommended
    assert winner != "easy"
    slow(
        lambda label, jobs: (
            FAR_TOO_MANY * (label == winner and (jobs.jobs["job_id"][0] >= middle) == half)
        )
    )
    with pytest.warns(bide.Caveat, match=f"always runs: --policy {winner}$"):
        found = [bide.advise(log, threads=threads, **options) for threads in (1, 2)]
    assert found[0].recommended == found[1].recommended not in (winner, None)
    assert winner not in found[0].tuning["policy"]
    assert bide.advise(log, policies=winner, **options).recommended == winner


def test_advice_uses_fewer_copies_if_they_are_slow(log, slow, monkeypatch):
    monkeypatch.setattr("bide.batch.studies.advice.successive_halving._REPLAYS_PER_BATCH", 1)
    options = ADVICE | {"agents": "none", "effort": 300}
    usual = bide.advise(log, **options).tuning["copies"].max()
    slow(lambda *_: 10)
    assert 6 <= bide.advise(log, **options).tuning["copies"].max() < usual


def test_advice_trains_no_ranker_that_is_too_slow(cli, log_file, slow):
    slow(lambda label, _: FAR_TOO_MANY * ("ranker" in label))
    found = cli("advise", log_file, "--effort", 100, "--json").json
    assert found["left_out"] == [{"policy": "the ranker", "ask_with": ["--agents", "ranker"]}]
    assert (found["model"], found["reasons"]) == (None, [])


def test_progress_names_the_running_policy_in_words(log):
    steps = []
    bide.compare(log, ["easy", "easy:sjf"], threads=1, progress=lambda *each: steps.append(each))
    assert steps[0] == ("Replaying: easy", 0)
    assert steps[-1] == ("Replaying: easy:sjf (shortest time limit first)", 1)
