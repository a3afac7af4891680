"""Fits a site to its log, and checks the fit on later jobs. See `docs/calibrate.md`.

Caps, priority weights, backfill parameters and any sum over jobs that ran together come from the
fitted part alone. The lists of nodes, partitions, users and QOS come from the requests of the whole
log, since they do not depend on any wait. The machine's daily size and its outages come from
the starts and ends of the whole log, which is why a second, blind check goes without them.
"""

from bide.slurm.studies.calibration.study import Fit, fit_site

__all__ = ["Fit", "fit_site"]
