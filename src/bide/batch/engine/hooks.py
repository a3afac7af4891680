"""The interface between the event loop and a model of the machine and its scheduler.

The loop owns the clock, the arrivals and the true end times. It leaves everything else to a
machine model, which is a view type together with the hooks in `MachineModel`. Numba picks each
hook by the type of the view while it compiles the loop. A hook therefore costs nothing at run
time, only the models in use are compiled, and the loop imports none of them.

A view is a NamedTuple of arrays and records, in a class with a name of its own. The loop uses
only these of its fields:

- `machine`: a record that includes `view.LOOP_FIELDS`.
- `jobs`: one record per job, with a field `start` that is NOT_STARTED while the job waits.
- `reports`: an int64 array that the model fills through `report_start` and `report_preemption`.
  It must have room for all the reports of one instant.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.extending import overload

from bide.runtime.compiled import INLINING_OPTIONS

NO_QUESTION = -1  # what `schedule` returns when it has finished with the present instant


class MachineModel(NamedTuple):
    """The hooks of one view type. They are `@inlined` functions that take the view first.

    At each instant the loop calls `begin_instant`, `release` for each job that ends, `after_ends`,
    `reveal` and `admit` for each job that arrives, `schedule`, `finished` and `next_wake_up`.
    """

    reset: Callable[[Any], None]
    """Empty the machine and the queue for a new replay."""
    begin_instant: Callable[[Any, bool], None]
    """React to the new `machine.now`. The argument says whether a job ends or arrives now."""
    release: Callable[[Any, int, int], None]
    """Free the resources of a job that has ended. The arguments are the job and its run time."""
    after_ends: Callable[[Any], None]
    """React once to all the ends of this instant, before any job arrives."""
    reveal: Callable[[Any, int, Any, int], bool]
    """Copy an arriving job into the view. The arguments are the job, the log and the job's row.

    This is the only hook that sees the log. Return True to stop the loop with `Stop.RANK`.
    """
    admit: Callable[[Any, int], None]
    """Put the job that was just revealed in the queue, or hold it until it is eligible."""
    schedule: Callable[[Any], int]
    """Start jobs. Return NO_QUESTION, or a `Stop` for the caller of `advance`.

    The loop calls this again whenever it resumes, so it must remember how far it has come. The
    first call of a replay comes before the first instant.
    """
    answer: Callable[[Any, int], None]
    """Carry out the caller's answer to the question that `schedule` stopped for."""
    finished: Callable[[Any], bool]
    """Return whether the replay may end. It is asked only once every job has arrived."""
    next_wake_up: Callable[[Any], int]
    """Return when the scheduler must run next even if no job ends or arrives, or NEVER."""
    effort: Callable[[Any], int]
    """Estimate the cost of one instant, in units of about 5 ns. It spaces the loop's pauses."""


_MODELS: dict[type, MachineModel] = {}


def register(view_type: type, model: MachineModel) -> None:
    """Make the event loop use `model` for every state whose view is exactly of this type."""
    _MODELS[view_type] = model


def _hook(name: str) -> Callable[..., Any]:
    """Return a function that compiles to the hook `name` of its first argument's model."""

    def call(view: Any, *arguments: Any) -> Any:
        return getattr(_MODELS[type(view)], name)(view, *arguments)

    def choose(view: Any, *_: Any) -> Any:
        return getattr(_MODELS[view.instance_class], name)

    overload(call, jit_options=INLINING_OPTIONS, strict=False)(choose)
    return call


reset = _hook("reset")
begin_instant = _hook("begin_instant")
release = _hook("release")
after_ends = _hook("after_ends")
reveal = _hook("reveal")
admit = _hook("admit")
schedule = _hook("schedule")
answer = _hook("answer")
finished = _hook("finished")
next_wake_up = _hook("next_wake_up")
effort = _hook("effort")
