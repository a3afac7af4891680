"""Runs a site and a workload on a real Slurm at accelerated time.

docs/accelerated-slurm.md has the results. Each recording has its own network, mount, process, IPC
and host-name namespaces, so several can run side by side. libfaketime gives one fast clock to
Slurm's daemons and commands, while munged and MariaDB stay on real time.

- Each node has a slurmd that claims the site's CPUs, memory and GPUs. Power saving stops it, and
  starts it again after the site's ResumeTimeout. An outage is made with `scontrol update`.
- Each job is submitted by its own user and sleeps, with its id in the workload as its JobName. Its
  time stands still while it is suspended, and starts afresh when it is requeued.
- Users, accounts and QOS that the jobs name and the site lacks get one share and no limits.
- The tasks of a throttled array may differ only in their run times. Other arrays are split into
  arrays of like tasks. Slurm rounds time limits up to minutes.
- All reservations are created at the start. Repeats of one get the names NAME-2 and so on.
- On a busy machine, slurmdbd loses the start of a few jobs in a thousand. Those starts come from
  slurmctld's log, without their nodes.
"""

from benchmarks.accelerated_slurm.deployment import Deployment
from benchmarks.accelerated_slurm.recording import Recording, record

__all__ = ["Deployment", "Recording", "record"]
