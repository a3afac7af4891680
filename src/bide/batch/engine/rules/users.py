"""Per-user accounting: running jobs and limits, run-time predictions, and fair share."""

import math
from typing import Any

from bide.batch.engine.rules.view import View, optional, options
from bide.batch.policy.spec import Favor, Predictor
from bide.runtime.compiled import inlined, item, outlined

# The fair-share factor is rounded to this, so that rounding errors cannot break a tie of users.
_FAIRNESS_GRAIN = 2.0**-32


@optional()
def forget_users(view: View) -> None:
    for user in view.users:
        user.running_jobs = user.running_procs = user.finished = user.usage_at = 0
        user.fairness_users = 0
        user.ratio_sum = user.usage = 0.0
        user.seen = False


@inlined
def note_submission(view: View, job: int, user_id: int) -> None:
    user = item(view.users, item(view.jobs, job).user)
    user.id = user_id
    if options(view).tracks_usage:
        view.machine.users += not user.seen
        user.seen = True


@optional()
def note_running(view: View, job: int, change: int) -> None:
    """Account for a job that starts (`change` is 1) or ends (`change` is −1)."""
    details = item(view.jobs, job)
    user = item(view.users, details.user)
    if view.rules.tracks_usage:
        for each in (user, view.users[-1]):
            _update_usage(each, view.machine.now, view.rules.half_life)
        view.users[-1].running_procs += change * details.procs
    user.running_jobs += change
    user.running_procs += change * details.procs


@optional()
def note_finished(view: View, job: int, run: int) -> None:
    details = item(view.jobs, job)
    if view.rules.ranks:
        view.ended[view.machine.finished].job, view.ended[view.machine.finished].run = job, run
    view.machine.finished += 1
    view.machine.finished_wait += details.start - details.submit
    view.machine.longest_wait = max(view.machine.longest_wait, details.start - details.submit)
    if view.rules.tracks_runs:
        user = view.users[details.user]
        user.run_before = user.last_run if user.finished else run
        user.last_run = run
        user.ratio_sum += details.request / run
        user.finished += 1


@optional(0)
def predict(view: View, job: int) -> int:
    """Predict a job's run time from its user's finished jobs.

    `last2` is the mean of the last two run times, and `ratio` is `calibrated_request`.
    """
    request: int = item(view.jobs, job).request
    user = view.users[item(view.jobs, job).user]
    if user.finished and view.rules.predict == Predictor.LAST2:
        return min(request, int(user.last_run + user.run_before) // 2)
    return calibrated_request(view, job)


@inlined
def calibrated_request(view: View, job: int) -> int:
    """Return request / mean(request / run), where the mean is over the user's finished jobs."""
    request: int = item(view.jobs, job).request
    user = view.users[item(view.jobs, job).user]
    return max(1, int(request / (user.ratio_sum / user.finished))) if user.finished else request


@optional(False)
def over_limit(view: View, job: int) -> bool:
    """Return whether `user_jobs` or `user_procs` blocks the job. A user may always run one job."""
    rules = view.rules
    if not rules.limits_users:
        return False
    details = item(view.jobs, job)
    user = view.users[details.user]
    too_many = user.running_jobs >= rules.user_jobs
    too_wide = user.running_procs + details.procs > rules.user_procs
    return bool(user.running_jobs > 0 and (too_many or too_wide))


@optional(0.0)
def multifactor_key(view: View, job: int) -> float:
    """Return −(age·A + size·S + fairshare·F), which is minus Slurm's multifactor priority."""
    rules, machine, details = view.rules, view.machine, item(view.jobs, job)
    age = min(1.0, (machine.now - details.submit) / rules.max_age)
    size = view.size_factors[job] if len(view.size_factors) else _size_in_the_pool(view, job)
    user = view.users[details.user]
    if user.fairness_at != machine.now or user.fairness_users != machine.users:
        user.fairness = _fairness(user, view.users[-1], machine, rules.half_life)
        user.fairness_at, user.fairness_users = machine.now, machine.users
    return -float(rules.age * age + rules["size"] * size + rules.fairshare * user.fairness)


@inlined
def _size_in_the_pool(view: View, job: int) -> float:
    """Return the size factor for a policy that does not know the cluster's nodes."""
    details, favor = item(view.jobs, job), view.rules.favor
    size = details.procs / view.machine.procs
    if favor in (Favor.SHORT, Favor.LONG):
        size = min(1.0, details.procs / (view.machine.procs * (details.predicted / 60)))
    return float(1 - size if favor in (Favor.SMALL, Favor.LONG) else size)


@outlined
def _fairness(user: Any, everyone: Any, machine: Any, half_life: float) -> float:
    """Return the fair-share factor 2^(−U·users), where U is the user's fraction of all usage."""
    total = _usage(everyone, machine.now, half_life)
    share = _usage(user, machine.now, half_life) / total if total > 0 else 0.0
    return math.floor(math.pow(2, -share * machine.users) / _FAIRNESS_GRAIN + 0.5) * _FAIRNESS_GRAIN


@outlined
def _update_usage(user: Any, now: int, half_life: float) -> None:
    """Bring a user's decayed fair-share usage up to now."""
    user.usage, user.usage_at = _usage(user, now, half_life), now


@inlined
def _usage(user: Any, now: int, half_life: float) -> float:
    elapsed = now - user.usage_at
    kept = user.usage * math.pow(2, -elapsed / half_life)
    return float(kept + user.running_procs * _decayed_seconds(elapsed, half_life))


@inlined
def _decayed_seconds(elapsed: int, half_life: float) -> float:
    """Return ∫ 2^(−t / half_life) dt over the last `elapsed` seconds."""
    rate = math.log(2) / half_life
    return -math.expm1(-rate * elapsed) / rate
