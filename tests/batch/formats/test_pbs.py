import gzip
import tarfile
import zipfile

import pytest

import bide
from tests.batch.formats.sites import MARCH, pbs_record


def test_only_ends_are_jobs(read_text):
    others = pbs_record(kind="Q") + pbs_record(kind="S") + pbs_record("2[].server")
    log = read_text(others + pbs_record() + pbs_record("2[1].server"))
    assert log.jobs.select("job_id", "recorded_wait", "run", "request", "partition").rows() == [
        ("1.server", 10, 100, 3600, "work"),
        ("2[1].server", 10, 100, 3600, "work"),
    ]
    assert log.skipped == {
        "a PBS record other than a job's end": 2,
        "the summary of a job array": 1,
    }


@pytest.mark.parametrize(("etime", "arrival"), [(MARCH + 4, MARCH + 4), (0, MARCH), (None, MARCH)])
def test_a_job_arrives_at_etime_unless_that_is_zero(read_text, etime, arrival):
    assert read_text(pbs_record(etime=etime)).jobs["submit"].to_list() == [arrival]


@pytest.mark.parametrize(
    ("keys", "cpus", "nodes"),
    [
        ({"exec_host": "n/2+n/3"}, 2, 1),
        ({"exec_host": "c1/0*13"}, 13, 1),
        ({"exec_host": "c1/0-3"}, 4, 1),
        ({"exec_host": "c1/0-3,7+c2/0*2", "ncpus": 1}, 7, 2),
        ({"exec_host": "login1/3", "ncpus": 48}, 48, 1),
        ({"exec_host": None, "ncpus": 12, "nodect": 3}, 12, 3),
        ({"exec_host": None, "nodes": "4:ppn=8"}, 32, 4),
        ({"exec_host": None, "nodes": "2:ppn=8+big:ppn=32"}, 48, 3),
    ],
)
def test_widths(read_text, keys, cpus, nodes):
    assert read_text(pbs_record(**keys)).jobs["procs"].to_list() == [cpus]
    assert read_text(pbs_record(**keys), resource="nodes").jobs["procs"].to_list() == [nodes]


def test_long_walltimes_and_a_name_that_looks_like_keys(read_text):
    record = pbs_record(walltime="240:00:00").replace("user=", 'jobname="x start=5 y" user=')
    assert read_text(record).jobs.select("request", "recorded_wait").row(0) == (864_000, 10)


def test_daily_files_in_a_folder_or_an_archive_are_one_log(tmp_path, read_text):
    days = [pbs_record(f"{n}.server", qtime=MARCH - n, etime=0) for n in range(1, 4)]
    whole, folder = read_text("".join(days)), tmp_path / "accounting"
    (folder / "old").mkdir(parents=True)
    (folder / "old" / "20240301.gz").write_bytes(gzip.compress(days[0].encode()))
    (folder / "20240302").write_text(days[1])
    (folder / "20240303").write_text(days[2])
    (folder / "20240304").touch()
    (folder / ".DS_Store").write_bytes(bytes(9))
    files = [path for path in folder.rglob("2*") if path.is_file()]
    with tarfile.open(tmp_path / "all.tgz", "w:gz") as archive:
        archive.add(folder, ".")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in files:
            archive.write(path, path.name)
    for log in (folder, files, tmp_path / "all.tgz", tmp_path / "all.zip"):
        assert bide.read(log, procs=64).jobs.equals(whole.jobs), log

    (folder / "README").write_text("Our accounting files.\n")
    with pytest.warns(bide.Caveat, match="Passed over.*README"):
        assert len(bide.read(folder, procs=64)) == 3
    with pytest.raises(bide.InputError, match="README, line 1"):
        bide.read([*files, folder / "README"], procs=64)
