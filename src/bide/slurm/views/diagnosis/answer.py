"""The answer of a diagnosis in a few sentences, how far to trust it, and what to do next."""

import shlex
from collections.abc import Iterator, Sequence

from bide.common.units import HOUR, MINUTE, counted, round_duration
from bide.render.parts import Line, Row, plain
from bide.slurm.studies.diagnosis.causes import NEVER_FITS
from bide.slurm.studies.diagnosis.study import Findings

LOG = "LOG"  # in a command, where the log's name is not to be shown
WORDS = {
    "outage": "nodes were down or reserved",
    "limit": "a user, account or QOS was at a cap",
    "gpus": "too few GPUs were free",
    "memory": "too little memory was free",
    "cpus": "too few CPUs were free",
    "fragmentation": "there was room, but not on the right nodes",
    "priority": "the free nodes were kept for a job ahead",
    "unexplained": "the record shows no reason",
}
"""Why a job could not start, for each cause."""
RESOURCES = {"cpus": "CPUs", "memory": "memory", "gpus": "GPUs"}

_HARDLY_ANY_WAIT = 2 * MINUTE  # A mean below this is mostly the time between scheduling passes.
_WORTH_A_WORD = 0.1  # of all waiting
_MUCH_UNEXPLAINED, _MAINLY = 0.25, 0.45
_NEARLY_EMPTY = 0.25  # the share of the CPUs that jobs held


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:z.0%}"


def hours(seconds: float) -> str:
    return f"{seconds / HOUR:,.0f} h" if seconds >= 10 * HOUR else round_duration(seconds)


def in_words(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def sentences(found: Findings) -> list[str]:
    """Return the answer. Its first sentence can stand alone as a heading."""
    if found.waits is None:
        return ["This log cannot say why jobs waited.", found.unknown["causes"]]
    mean, most = (round_duration(found.waits[key]) for key in ("mean_wait", "p90_wait"))
    jobs = counted(found.waits["jobs"], "job")
    waited = f"The {jobs} waited {mean} on average, and nine in ten started within {most}."
    if found.waits["jobs"] == 1:
        waited = f"The only job waited {mean}."
    if not found.overall:
        return ["No job waited.", f"The log has {jobs}."]
    if found.waits["mean_wait"] < _HARDLY_ANY_WAIT:
        return ["Jobs hardly waited.", waited]
    first, *others = found.overall
    share = percent(first["share"])
    if first["cause"] == "unexplained":
        main = f"For {share} of all waiting, the record shows no reason."
    elif first["share"] >= _MAINLY:
        main = f"Jobs waited mainly because {_reason(found, first)}: {share} of all waiting."
    else:
        main = f"Jobs waited for several reasons. Most often ({share}), {_reason(found, first)}."
    if first["cause"] == "limit" and first["share"] >= _MAINLY:
        return [main, _main_cap(found.caps[0]), waited]
    second = [row for row in others[:1] if row["share"] >= _WORTH_A_WORD]
    further = [f"For another {percent(row['share'])}, {_reason(found, row)}." for row in second]
    return [main, *further, waited]


def main_partition(found: Findings, cause: str) -> tuple[str, float]:
    """Return the partition with the most waiting for a cause, and its share of that."""
    seconds: dict[str, int] = {}
    for row in found.causes:
        if row["cause"] == cause:
            seconds[row["partition"]] = seconds.get(row["partition"], 0) + row["seconds"]
    name = max(seconds, key=seconds.__getitem__)
    return name, seconds[name] / sum(seconds.values())


def _reason(found: Findings, row: Row) -> str:
    words = WORDS[row["cause"]]
    if len(found.breakdowns["partition"]) == 1 or row["cause"] not in RESOURCES:
        return words
    name, share = main_partition(found, row["cause"])
    return f"{words}{' in' if share > 0.9 else ', above all in'} partition {name}"


def _main_cap(cap: Row) -> str:
    known = ", as inferred from the log" * cap["inferred"]
    return f"The cap that mattered most ({percent(cap['share'])}) was {cap['detail']}{known}."


def trust(found: Findings) -> Iterator[Line]:
    """Yield what the answer rests on, and how much it leaves unexplained."""
    if found.site is None or found.waits is None:
        return
    inferred = in_words(found.site["inferred"])
    basis = "This rests on the log and the site's files."
    if not found.site["given"]:
        basis = f"The site's {inferred} were inferred from the log."
        basis += " If you have Slurm's own files, add --site with their folder."
    elif inferred:
        basis = f"This rests on the site's files, and on {inferred} inferred from the log."
    if found.site["calibrated"]:
        basis += " Those files were inferred by bide calibrate."
    if found.site["generated"]:
        basis += " The site and its jobs are made up."
    share = sum(row["share"] for row in found.overall if row["cause"] == "unexplained")
    if found.waits["mean_wait"] < _HARDLY_ANY_WAIT:
        yield plain(basis, "dim")
        return
    left = percent(share) if share else "none"
    explained = f"{basis} The record leaves {left} of the waiting unexplained."
    yield plain(explained, "yellow" if share >= _MUCH_UNEXPLAINED else "dim")
    cpus = [row["used"] for row in found.use if row["partition"] is None][:1]
    if share >= _MUCH_UNEXPLAINED and cpus and cpus[0] < _NEARLY_EMPTY:
        yield plain(
            f"These jobs held only {percent(cpus[0])} of the CPUs. If the log is a sample, or "
            "has only some users, then they waited for jobs that it lacks.",
            "yellow",
        )
    unfit = sum(row["seconds"] for row in found.causes if row["detail"] == NEVER_FITS)
    if unfit >= _WORTH_A_WORD * found.waits["seconds"]:
        yield plain(
            f"{percent(unfit / found.waits['seconds'])} is the waiting of jobs that fit on no "
            "nodes of the site as it is described. Is it this log's site?",
            "yellow",
        )


def next_steps(found: Findings, inputs: str, lead: str = "Next step: ") -> Iterator[Line]:
    """Yield what to do about the main cause. `inputs` are the words that name the log and site."""
    if found.site is None or not found.waits or found.waits["mean_wait"] < _HARDLY_ANY_WAIT:
        return
    cause = found.overall[0]["cause"]
    is_known = not {"nodes", "partitions"} & set(found.site["inferred"])
    if cause == "limit" and found.caps[0]["inferred"]:
        is_known = False
    advice, commands = _remedy(found, cause, inputs if is_known else "site/")
    if not is_known and cause not in ("outage", "unexplained"):
        commands.insert(0, f"bide calibrate {inputs} --out site/")
    yield plain(lead + advice if lead else advice[0].upper() + advice[1:])
    yield from (plain(f"  {each}", "code") for each in commands)


def _remedy(found: Findings, cause: str, site: str) -> tuple[str, list[str]]:
    assert found.site is not None
    if cause == "limit":
        change = found.caps[0]["doubled"] or "sacctmgr modify qos NAME set LIMIT=VALUE"
        advice = "more nodes would not shorten those waits. See what a higher cap does to others."
        return advice, [f"bide whatif {site} --change {shlex.quote(change)}"]
    if cause in RESOURCES:
        node = found.site["example_nodes"].get(main_partition(found, cause)[0], "NODE")
        commands = [f"bide size {site} --offer {shlex.quote(f'{node}=PRICE')} --budget AMOUNT"]
        advice = f"see what more {RESOURCES[cause]} would do to the waits"
        if cause == "memory" and found.requests["memory"]:
            commands.append(f"bide whatif {site} --accurate memory")
            advice += ", and what tighter memory requests would do"
        return f"{advice}.", commands
    if cause == "fragmentation":
        advice = "small jobs break up the nodes that larger ones need. Look for better settings."
        return advice, [f"bide advise {site}"]
    if cause == "priority":
        advice = "nodes stand idle while large jobs gather them. Tighter time limits may fill them."
        return advice, [f"bide whatif {site} --accurate time"]
    if cause == "outage":
        return "to see the causes in ordinary times, choose a period with --since and --until.", []
    if "nodes" in found.site["inferred"]:
        advice = "the site had rules or outages that the log does not show. Export its own files."
        return advice, ["bide slurm export --out site/", "bide diagnose site/"]
    advice = "see whether nodes or limits have changed since, or the files lack an outage."
    return advice, [f"bide describe {site}"]
