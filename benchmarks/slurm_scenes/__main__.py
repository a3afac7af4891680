"""Record the scenes on a real Slurm, keep the outcomes as fixtures, and compare bide with them.

It needs root, and the Slurm that `benchmarks/accelerated_slurm/install` sets up. After adding or
changing a scene, record its cluster on both versions of Slurm: once as is, and once with --root.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.slurm_scenes.catalogue import CLUSTERS, KNOWN_DIFFERENCES
from benchmarks.slurm_scenes.outcomes import differences, in_bide, keep, on_slurm
from bide.common.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.slurm_scenes", description=__doc__)
    parser.add_argument(
        "--clusters",
        nargs="+",
        choices=CLUSTERS,
        default=list(CLUSTERS),
        metavar="NAME",
        help="those to record, of %(choices)s",
    )
    parser.add_argument("--root", type=Path, default=Path("/"), help="where Slurm is installed")
    parser.add_argument("--out", type=Path, help="a new folder for Slurm's exports and logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = given.out or Path(scratch)
        try:
            new = sum(_record(name, given.root, out / name) for name in given.clusters)
        except InputError as error:
            raise SystemExit(str(error)) from None
    if new:
        raise SystemExit(f"Scenes that differ and are not listed as known: {new}.")


def _record(name: str, root: Path, out: Path) -> int:
    """Record a cluster, print each difference, and return how many scenes newly differ."""
    version, real = on_slurm(CLUSTERS[name], root, out)
    keep(version, real)
    replayed, new = in_bide(CLUSTERS[name], version, real), 0
    for scene in real:
        found = list(differences(real[scene], replayed[scene]))
        is_known = scene in KNOWN_DIFFERENCES.get(version, ())
        verdict = "agrees" if not found else "is known to differ" if is_known else "differs"
        print(f"  {scene} {verdict}.", *found, flush=True)
        new += bool(found) and not is_known
    return new


if __name__ == "__main__":
    main()
