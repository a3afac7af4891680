"""An order and a discipline of your own.

bide compare LOG --plugin examples/own_policies.py -p easy -p easy:small_and_patient -p first_fit
"""

import bide


@bide.order
def small_and_patient(job):
    """Small jobs first, and any job gains as it waits."""
    return job.request * job.procs / (1 + job.wait)


@bide.discipline
class FirstFit:
    """Start whatever fits, until a job that does not has waited a day."""

    def decide(self, state):
        for job in state.waiting:
            if state.fits(job):
                yield job
            elif job.wait > 86_400:
                return
