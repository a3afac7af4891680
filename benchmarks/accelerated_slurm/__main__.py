"""Run a site and a workload on a real Slurm at accelerated time, and export the result.

It needs root on Debian 12. First run `benchmarks/accelerated_slurm/install`, which installs Slurm
22.05. Given a folder, that also builds a Debian 13 there with Slurm 24.11, for use as --root.

`bide replay OUT/jobs.txt.gz --site OUT` replays the recording. The command prints how late the jobs
were submitted and by how much they overran. Distrust the recording unless both are small beside the
waits. At the default speed a submission takes one or two simulated seconds, so lower the speed
where seconds matter.
"""

import argparse
from pathlib import Path

from benchmarks.accelerated_slurm.days import DAYS, Day
from benchmarks.accelerated_slurm.recording import SPEED, record
from bide.common.errors import InputError
from bide.slurm.site.reading import read_site
from bide.slurm.workload.requests import read_requests


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerated_slurm", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--day", choices=DAYS, help="one of the made-up sites, with its workload")
    what.add_argument("--site", type=Path, help="a site's folder or slurm.conf")
    parser.add_argument("--jobs", type=Path, help="a log of the jobs to submit to the site")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the recording")
    parser.add_argument("--speed", type=float, default=SPEED, help="times real speed (%(default)s)")
    parser.add_argument("--root", type=Path, default=Path("/"), help="where Slurm is installed")
    parser.add_argument(
        "--sample-at",
        type=int,
        nargs="+",
        default=[],
        metavar="TIME",
        help="when to keep the output of sprio, sshare and squeue, on the workload's clock",
    )
    parser.add_argument("--until", type=int, metavar="TIME", help="when to stop at the latest")
    parser.add_argument("--logs", type=Path, help="a folder for the daemons' logs")
    given = parser.parse_args()
    if (given.site is None) != (given.jobs is None):
        parser.error("--site and --jobs go together.")
    options = {name: vars(given)[name] for name in ("speed", "root", "sample_at", "until", "logs")}
    try:
        site, jobs = DAYS[given.day]() if given.day else _read(given.site, given.jobs)
        print(record(site, jobs, given.out, **options).check())
    except InputError as error:
        raise SystemExit(str(error)) from None


def _read(folder: Path, jobs: Path) -> Day:
    site = read_site(folder)
    return Day(site, read_requests(jobs, site).jobs)


if __name__ == "__main__":
    main()
