"""Trains the general ranker that comes with bide. `docs/ranker.md` has its model card."""

import hashlib
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.common import parser, read_log
from benchmarks.site_ranker import train_site_weights
from bide.batch.agents.model import GENERAL, GENERAL_FILE, Model
from bide.batch.agents.ranker.general import Source, train_general
from bide.batch.agents.ranker.settings import GENERAL_STARVE, RankerSettings
from bide.batch.studies.advice.holdout import first_half
from bide.batch.studies.baseline import best_simple_policy
from bide.batch.workload.jobs import Workload, fingerprints
from bide.common.progress import silent
from bide.slurm.site.synthetic import generate_site
from bide.slurm.workload.synthetic import generate_requests

LOGS = ("KTH-SP2", "CTC-SP2", "HPC2N", "LANL-CM5", "LLNL-Thunder", "LLNL-Atlas", "UniLu-Gaia")
"""Only their first halves are used. The logs of SDSC are for research only, and must stay out."""
STORED = RankerSettings(starve=f"{GENERAL_STARVE}s").changed({})
"""The file's settings, which are the defaults for training it further on one log."""
SETTINGS = replace(STORED, epochs=50, episodes=32, episode_jobs=5000, learning_rate=0.15)
GENERATED_JOBS = 14_000
FIRST_SEED = 7_000_000  # far from the seeds of examples and tests, so that those stay unseen
SAMPLED = 64  # the file remembers one training job in so many, which is enough to know a log again


def generated() -> Source:
    """Return pools of several sizes, and generated sites with each taken as one pool of CPUs."""
    found = []
    for seed, (procs, nodes) in enumerate(((64, 16), (256, 40), (1024, 80)), FIRST_SEED):
        found.append(bide.generate(GENERATED_JOBS, procs=procs, seed=seed))
        site = generate_site(nodes, seed=seed)
        jobs = generate_requests(site, GENERATED_JOBS, seed=seed)
        shape = pl.struct("cpus", "mem_per_node", "mem_per_cpu", "gpus_per_node").rank("dense")
        jobs = jobs.select(
            "job_id", "submit", "run", "request", "user", procs="cpus", application=shape
        )
        jobs = jobs.with_columns(pl.col("run").clip(1, pl.col("request")))
        found.append(Workload(jobs, sum(node.cpus for node in site.nodes), "a generated site"))
    return found


def train(folder: Path, without: str | None = None, seed: int = 0) -> Model:
    """Train the network and the pool's knobs, on all of `LOGS` but one if that is given."""
    logs = {name: first_half(read_log(folder, name)) for name in LOGS if name != without}
    sources = [*([log] for log in logs.values()), generated()]
    settings, validation = replace(SETTINGS, seed=seed), bide.generate(seed=FIRST_SEED - 1)
    reached = train_general(sources, validation, settings, None, silent)
    seen = np.concatenate([fingerprints(log) for log in logs.values()])
    everything = [log for source in sources for log in source]
    trained_on = {
        "name": f"{len(logs)} logs and generated sites",
        "logs": list(logs),
        "sha256": hashlib.sha256("".join(log.sha256 for log in everything).encode()).hexdigest(),
        "jobs": sum(map(len, everything)),
        "exact_requests": False,
    }
    simple = statistics.mode(best_simple_policy(log, "bsld", None, silent) for log in logs.values())
    return Model("ranker", STORED, trained_on, simple, GENERAL, reached, seen[seen % SAMPLED == 0])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=GENERAL_FILE)
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    model = train(given.data, seed=given.seed)
    site = train_site_weights(model, given.data, given.seed)
    replace(model, _checkpoint=model._checkpoint._replace(site=site)).save(given.out)


if __name__ == "__main__":
    main()
