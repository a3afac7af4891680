"""Writes a generated site and its jobs as `bide slurm export` writes a real one."""

import polars as pl

from bide.common.errors import require_number
from bide.common.progress import Progress, silent
from bide.io.sources import PathLike
from bide.io.writing import whole_text_file
from bide.slurm.scheduler.simulation import SiteSimulator
from bide.slurm.site.folder import JOBS, Manifest, new_site_folder, write_manifest
from bide.slurm.site.model import Site
from bide.slurm.site.synthetic import generate_site
from bide.slurm.site.writing import write_site
from bide.slurm.studies.generated.listing import sacct_listing
from bide.slurm.workload.synthetic import generate_requests

BEGIN = 1_704_067_200  # This is midnight of Monday, 1 January 2024, in UTC.


def generate(
    out: PathLike,
    jobs: int = 10_000,
    *,
    nodes: int = 40,
    users: int | None = None,
    utilization: float = 0.7,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """Write the folder of a made-up Slurm site, which can stand wherever a log goes.

    The jobs need about `utilization` of each kind of node. By default, `users` grows with `nodes`.
    """
    require_number("utilization", utilization, 0.01, 10)
    site = generate_site(nodes, users=users, seed=seed)
    requests = generate_requests(site, jobs, load=utilization, begin=BEGIN, seed=seed)
    flags = {"nodes": nodes, "jobs": jobs, "users": users, "utilization": utilization, "seed": seed}
    given = " ".join(f"--{name} {value}" for name, value in flags.items() if value is not None)
    write_generated(out, site, requests, f"bide generate {given}", progress)


def write_generated(
    out: PathLike, site: Site, requests: pl.DataFrame, command: str, progress: Progress = silent
) -> None:
    """Replay the requests on the site, and write both. `command` says how they were made."""
    with new_site_folder(out, generated=True) as folder:
        simulator = SiteSimulator(site, requests)
        replay = simulator.run(lambda _, done: progress("Running the made-up jobs", done))
        listing = sacct_listing(requests, replay)
        write_site(site, folder)
        with whole_text_file(folder / JOBS) as file:
            for at, part in enumerate(listing.iter_slices()):
                text = part.write_csv(separator="|", include_header=not at, quote_style="never")
                file.write(text.encode())
        version = site.version and "{}.{:02}".format(*site.version)
        write_manifest(
            folder, Manifest(cluster=site.name, slurm_version=version, generated=command)
        )
