from tests.sweeps import TRAINING

THERE = ("--slurm", "jobs=2,cores=1,time=10:00,partition=batch")


def test_the_table_is_the_local_one_whatever_is_killed(slurm, sweep, cli):
    assert cli(*sweep.words("here", "--train", TRAINING)).status == 0
    expected = sweep.table("here")
    ran = cli(*sweep.words("there", "--train", TRAINING, *THERE))
    assert (ran.status, "Traceback" in ran.err) == (0, False), ran.err
    assert sweep.table("there").equals(expected)
    left = sorted(file.suffix for file in (sweep.folder / "there/slurm").iterdir())
    assert left == [".err", ".err", ".out", ".out"]
    slurm.until(lambda: not slurm.field("State"))

    expected = expected.filter(expected["model"].is_null())
    sweep.check_killing_a_worker(expected, *THERE)

    def its_jobs_go_with_it():
        sweep.release()
        slurm.until(lambda: not slurm.field("State"), 60)

    sweep.check_killing_the_sweep(cli, expected, *THERE, meanwhile=its_jobs_go_with_it)


def test_jobs_that_end_early_are_submitted_again(slurm, sweep):
    child = sweep.start_stalled("out", *THERE)
    slurm.run("scancel", "--user=root")
    slurm.until(lambda: not slurm.field("State"), 60)
    sweep.release()
    assert child.wait(120) == 0
    assert sweep.table("out")["error"].null_count() == len(sweep.table("out"))


def test_what_slurm_refuses_and_workers_that_never_start(slurm, sweep, cli):
    assert cli(*sweep.words("out", "--slurm", "partition=nope")).refused("partition")
    assert cli(*sweep.words("out", "--slurm", "memory=4000")).refused("less memory")
    assert cli(*sweep.words("out", "--slurm", "core=4")).refused("'core'")
    ran = cli(*sweep.words("out", "--slurm", "python=/bin/false"))
    assert (ran.status, "ended before any worker connected" in ran.err) == (2, True)
