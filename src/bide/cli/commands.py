"""The commands of `bide` itself, each with the question that it answers and its examples."""

from bide.cli.help_page import Command

HELP = """
    bide replays a cluster's job log to show why jobs wait and what would shorten the waits. It
    judges its advice on jobs that it has not seen.

    Start with 'bide demo', or on your own Slurm cluster with:
      bide slurm export --out site/
      bide diagnose site/
      bide advise site/

    'bide COMMAND --help' explains a command, with examples.
    """

FOR_A_SITE = {
    "demo": Command(
        "demo:demo",
        "",
        """What does bide do? See it diagnose and advise a made-up site.

        It generates a Slurm site of 20 nodes, says why its users wait, and recommends a change.
        It needs no Slurm and no files. The first run takes longer, since it compiles the scheduler.

        For example:
          bide demo
        """,
    ),
    "diagnose": Command(
        "diagnose:diagnose",
        "LOG",
        """Why did our jobs wait?

        It gives each second of the recorded waits a cause, such as too few CPUs, a QOS limit or an
        outage. It replays nothing, so any log with start times will do. What the site's files do
        not say is inferred from the log.

        For example:
          bide diagnose site/ --report why.html
          bide diagnose site/ --by qos,account
          bide diagnose site/ --job 503
        """,
    ),
    "advise": Command(
        "advise:advise",
        "LOG",
        """What should we change to shorten the waits?

        It tries many settings on the first half of the jobs, chooses one, and judges that choice
        on the second half. For a site, the advice is a change to slurm.conf, and a command that
        steers the queue if that gains more. For a log alone, it is a scheduling policy. Nothing
        on your cluster is changed.

        For example:
          bide advise site/ --report advice.html
          bide advise jobs.swf --deployable
        """,
    ),
    "whatif": Command(
        "whatif:whatif",
        "SITE",
        """What would this change to our settings or nodes do?

        It replays the site's jobs on the site as it is and as it would be, and shows how the
        waits change and which users lose. Give it a scenario with --change, --accurate or --load.
        Nothing on your cluster is changed.

        For example:
          bide whatif site/ --change "PartitionName=batch MaxTime=12:00:00"
          bide whatif site/ --change "sacctmgr modify qos normal set MaxJobsPerUser=20"
          bide whatif site/ --change new/slurm.conf --report whatif.html
          bide whatif site/ --load 1.1,1.2
        """,
    ),
    "size": Command(
        "size:size",
        "SITE --offer NODE=PRICE",
        """Which nodes should we buy?

        It replays the site's jobs with more nodes of the kinds on offer. With --budget it finds
        the mix with the shortest wait, and with --target the cheapest mix that meets it. It says
        so if a limit, and not a lack of nodes, is what makes jobs wait.

        For example:
          bide size site/ --offer cpu01=8000 --offer gpu01=60000 --budget 300k
          bide size site/ --offer cpu01=8000 --target p90=4h --load 1.2
        """,
    ),
    "verify": Command(
        "verify:verify",
        "SITE --before OLD --changed DATE",
        """Did the change that we made help?

        Waits move with the load, so comparing the weeks before and after proves little. This
        replays the jobs since the change on the old site, and compares that with the recorded
        waits. SITE is today's site. It needs at least 50 jobs on each side of the change, and does
        best with two weeks or more.

        For example:
          bide verify site/ --before old/ --changed 2025-03-01
          bide verify site/ --before "PriorityWeightAge=1000" --changed 2025-03-01
        """,
    ),
    "calibrate": Command(
        "calibrate:calibrate",
        "LOG",
        """We have only a log. What site does it describe?

        It infers the nodes, partitions, limits, outages and priorities from a log of Slurm or PBS,
        and checks the result on jobs that it was not fitted on. With --out it writes a site's
        folder for advise, whatif and size. Give --site for any of Slurm's files that you do have.

        For example:
          bide calibrate jobs.txt --out site/
          bide calibrate jobs.txt --site slurm.conf --out site/
        """,
    ),
}

FOR_A_LOG = {
    "describe": Command(
        "batch:describe",
        "LOG",
        """What is in this log, and was it read correctly?

        It shows the jobs' sizes, run times and waits, and counts the rows that were skipped or
        adjusted. For a site it also shows the nodes, partitions and limits.

        For example:
          bide describe site/
          bide describe jobs.csv --columns submit=queued_at,request=limit:min
        """,
    ),
    "compare": Command(
        "batch:compare",
        "LOG",
        """Which scheduling policy suits these jobs best?

        It replays the same jobs under several policies, and compares each with the first. A policy
        is a model file or a spec. For example, easy:saf,starve=2d means backfilling with the
        smallest jobs first, except that a job goes first once it has waited two days.
        'bide policies' explains every term.

        Without --policy it tries a default set, and leaves out any of those that would be very slow
        on this log.

        For example:
          bide compare jobs.swf --report compare.html
          bide compare jobs.swf -p easy -p easy:saf,starve=2d --procs 128,160
          bide compare site/ -p slurm -p slurm:sjf,starve=1d --by partition
        """,
    ),
    "replay": Command(
        "batch:replay",
        "LOG",
        """When would each job start under one policy?

        It replays the jobs, and shows their waits beside the recorded ones. It can also write the
        schedule, or explain the wait of one job.

        For example:
          bide replay site/
          bide replay jobs.swf -p easy:sjf --out schedule.csv
          bide replay jobs.swf --why 503
        """,
    ),
    "policies": Command(
        "quick:policies",
        "",
        """What does a policy such as easy:saf,starve=2d mean?

        It lists every discipline, queue order and option that a policy's spec can name.

        For example:
          bide policies
        """,
    ),
    "generate": Command(
        "quick:generate",
        "--out PATH",
        """Make up a log or a Slurm site to try bide on.

        The jobs have users, daily cycles, bursts and time limits that are too long, as real ones
        do. A file gets a log for one pool of processors. A folder gets a whole site, with its
        nodes, partitions, limits and jobs.

        For example:
          bide generate --nodes 20 --jobs 3000 --out site/
          bide generate --procs 128 --jobs 20000 --out jobs.swf
        """,
    ),
}

FOR_RESEARCH = {
    "train": Command(
        "train:command",
        "LOG --out MODEL",
        """Train a learned scheduler on a log.

        It learns from all the jobs that you choose, so keep the later ones back with --part and
        judge the model on those. The model file can then be given wherever a policy can. On a
        site, only the ranker can be trained, and it starts from the model that comes with bide.

        For example:
          bide train jobs.swf --part 0:0.5 --agent ranker --out my.safetensors
          bide compare jobs.swf --part 0.5:1 -p easy -p my.safetensors
        """,
    ),
    "explain": Command(
        "batch:explain",
        "MODEL LOG",
        """What has a trained model learned?

        It replays a log under the model, and shows which features of a job its decisions depend
        on. It takes a log, and not a site.

        For example:
          bide explain my.safetensors jobs.swf --part 0.5:1 --out learned.png
        """,
    ),
    "sweep": Command(
        "sweep:command",
        "LOG... --out DIR",
        """How do policies compare over many logs, loads and seeds?

        It runs every combination, here or on a cluster, and writes one table. Each combination is
        called a cell. Finished cells are kept, so the same command resumes a sweep that stopped.

        For example:
          bide sweep a.swf b.swf -p easy -p dc:sjf --load 1,1.1,1.2 --out runs
          bide sweep a.swf --train "irls epochs=20" --seed 0-4 --out runs
          bide sweep grid.toml --slurm jobs=4,cores=8,time=2:00:00
        """,
    ),
    "reproduce": Command(
        "reproduce:command",
        "PAPER --data DIR",
        """Do the claims of one of five scheduling papers hold?

        It reruns the paper's experiments, gives a verdict on each claim, and writes a report. A
        full run trains many models, and can take an hour of CPU time. Finished models are kept, so
        the same command resumes a run that stopped.

        For example:
          bide reproduce guarantees --data logs/ --quick
        """,
    ),
    "check": Command(
        "batch:check",
        "SCHEDULE --log LOG",
        """Is this schedule, from any program, valid for its log?

        It checks that every job runs as logged, starts no sooner than it arrives, and fits on the
        machine. The exit status is 1 if the schedule is not valid. Give the same --part, --procs
        and --load as the replay had.

        For example:
          bide check schedule.csv --log jobs.swf
        """,
    ),
}
