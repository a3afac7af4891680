"""Runs the engine and the inspector's network together in one compiled loop.

`inspector_driver` uses that loop for a replay, and `EpisodeRunner` for training episodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.inspector.features import observe
from bide.batch.agents.inspector.rules import NO_RULE, Rule, rule_rejects
from bide.batch.agents.inspector.settings import AUTHORS, InspectorSettings, Scores
from bide.batch.agents.training import score_of_first
from bide.batch.engine.loop import Action, State, Stop, advance, apply, restart
from bide.batch.engine.rules.queue_pass import head
from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import NEVER, View
from bide.batch.engine.simulation import Driver
from bide.batch.engine.state import engine_log, new_state, reporting_bad_keys
from bide.batch.engine.truth import run_time
from bide.batch.workload.jobs import Workload
from bide.learn.dense import Dense, Floats, dense, forward
from bide.runtime.compiled import inlined, kernel
from bide.runtime.sampling import likeliest, sample
from bide.runtime.threads import parallel_map, stop_if_cancelled

_EPISODES_PER_TASK = 32  # each task has its own random stream, so draws do not depend on threads
_TRACE_STEPS = 1 << 16  # decisions that training records between two returns to Python
_REPLAY_TRACE_STEPS = 1 << 14  # the same for a replay, which updates a progress bar in between
_LATER_JOBS = 0.5  # the jobs that arrive behind a safe episode's scored ones, as a share of those

Watcher = Callable[[Floats, NDArray[np.int8]], None]
"""A callback that receives the features and the actions of some thousands of decisions."""


class Actor(NamedTuple):
    network: Dense
    feature_set: int
    metric: int
    explores: bool  # whether to draw each action by its probability, or take the likelier one
    stream: NDArray[np.uint64]  # the state of the random number generator
    spares_starved: bool  # whether a job that has reached the bound is accepted without asking
    authors_clock: bool  # whether a rejection after the last arrival lasts until the next end
    rule: Rule  # it answers in place of the network, unless it is NO_RULE


class Trace(NamedTuple):
    """A buffer with one row per decision. The first `filled[0]` rows are in use."""

    features: NDArray[np.float32]
    actions: NDArray[np.int8]
    probabilities: NDArray[np.float32]
    filled: NDArray[np.int64]


class Batch(NamedTuple):
    """Episodes to play, and their results. Each has `length` jobs from one of the rows `firsts`.

    Only the first `scored` jobs count, and an episode ends once they have started.
    """

    firsts: NDArray[np.int64]
    length: int
    scored: int
    figures: NDArray[np.float64]  # a row per episode, with the first three fields of `Played`
    ends: NDArray[np.int64]  # the number of decisions in the trace after each episode
    done: NDArray[np.int64]


def new_trace(capacity: int, features: int) -> Trace:
    return Trace(
        np.empty((capacity, features), np.float32),
        np.empty(capacity, np.int8),
        np.empty(capacity, np.float32),
        np.zeros(1, np.int64),
    )


@kernel
def play(state: State, actor: Actor, trace: Trace, scored: int) -> int:
    """Answer the engine until it pauses or finishes, or the trace is full. Return the `Stop`.

    It also returns FINISHED at the first question after the first `scored` jobs have started.
    """
    view, logits = state.visible, actor.network.outputs
    while trace.filled[0] < len(trace.actions):
        stop = advance(state)
        if stop != Stop.INSPECT:
            return stop
        if _have_started(view, scored):
            return Stop.FINISHED.value
        draining = actor.authors_clock and view.machine.arrived == state.truth.cursor.count
        starved = actor.spares_starved and head(view) < view.memo.next_to_starve
        if starved or (draining and size(view.running) == 0):
            apply(state, Action.ACCEPT.value)
            continue
        step = trace.filled[0]
        features = trace.features[step]
        trace.filled[0] += 1
        observe(view, actor.feature_set, actor.metric, features)
        if actor.rule.applies:
            action, probability = int(rule_rejects(actor.rule, actor.feature_set, features)), 1.0
        else:
            forward(actor.network, features)
            if actor.explores:
                action, probability = sample(logits, actor.stream)
            else:
                action, probability = likeliest(logits), 1.0
        trace.actions[step], trace.probabilities[step] = action, probability
        apply(state, action)
        if draining and action == Action.REJECT:
            view.memo.rest_until = NEVER
    return Stop.PAUSED.value


@inlined
def _have_started(view: View, count: int) -> bool:
    """Return whether later jobs have arrived, and none of the first `count` still waits."""
    if view.machine.arrived <= count:
        return False
    for position in range(size(view.queue)):  # noqa: SIM110 (Numba has no generators here)
        if at(view.queue, position).job < count:
            return False
    return True


@inlined
def _measure(state: State, metric: int, count: int, figures: NDArray[np.float64]) -> None:
    """Fill in the score, the utilization and the longest wait of the first `count` jobs."""
    truth, view = state
    work, last_end, longest = 0.0, 0, 0
    for job in range(count):
        details, run = view.jobs[job], run_time(truth, job)
        work += float(run) * details.procs
        last_end = max(last_end, details.start + run)
        longest = max(longest, details.start - details.submit)
    figures[0] = score_of_first(state, metric, count)
    figures[1] = work / view.machine.procs / (last_end - view.jobs[0].submit)
    figures[2] = longest


@kernel
def play_episodes(state: State, actor: Actor, trace: Trace, batch: Batch) -> None:
    """Play the batch's episodes until all are done, the engine pauses, or the trace is full."""
    while batch.done[0] < len(batch.firsts):
        episode = batch.done[0]
        if state.truth.cursor.count == 0:
            restart(state, batch.firsts[episode], batch.length)
        if play(state, actor, trace, batch.scored) != Stop.FINISHED:
            return
        _measure(state, actor.metric, batch.scored, batch.figures[episode])
        batch.ends[episode] = trace.filled[0]
        batch.done[0] += 1
        restart(state, 0, 0)


class Played(NamedTuple):
    """Figures and decisions. Episode e made the decisions from `ends[e - 1]` up to `ends[e]`."""

    scores: Scores
    utilization: Scores
    longest_waits: Scores
    ends: NDArray[np.int64]
    features: Floats
    actions: NDArray[np.int8]
    probabilities: Floats


def new_actor(
    settings: InspectorSettings, weights: Floats, seed: int | None = None, rule: Rule = NO_RULE
) -> Actor:
    """Return an actor that explores if it has a seed, and otherwise takes the likelier action."""
    return Actor(
        network=dense(weights, settings.layers(len(Action))),
        feature_set=settings.feature_code,
        metric=settings.metric_code,
        explores=seed is not None,
        stream=np.array([seed or 0], np.uint64),
        spares_starved=settings.is_safe,
        authors_clock=settings.variant == AUTHORS,
        rule=rule,
    )


def drain(trace: Trace) -> tuple[Floats, NDArray[np.int8], Floats]:
    """Empty the trace, and return copies of its features, actions and probabilities."""
    filled, trace.filled[0] = trace.filled[0], 0
    features, actions, probabilities = (values[:filled].copy() for values in trace[:3])
    return features, actions, probabilities  # type: ignore[return-value]


class EpisodeRunner:
    """Plays episodes on all cores. Each scores `length` consecutive jobs, on an empty machine.

    Under the safe variant, more jobs arrive behind those, so that a job which is put off does not
    find the machine to itself.
    """

    def __init__(
        self, workload: Workload, settings: InspectorSettings, length: int, threads: int | None
    ) -> None:
        later = min(int(_LATER_JOBS * length), (len(workload) - length) // 2) * settings.is_safe
        self._scored, self._length = length, length + later
        self.count = len(workload) - self._length + 1  # the rows that an episode can start at
        self._workload, self._settings, self._policy = workload, settings, settings.policy
        self._log = engine_log(workload)
        self._threads = threads

    def play(
        self,
        weights: Floats,
        firsts: NDArray[np.int64],
        rng: np.random.Generator | None = None,
        *,
        inspected: bool = True,
        rule: Rule = NO_RULE,
    ) -> Played:
        """Play one episode from each of the rows `firsts`.

        The actor explores if `rng` is given. If `inspected` is False, the base policy runs alone.
        A `rule` takes the place of the weights.
        """
        tasks = [
            (
                new_actor(self._settings, weights, int(rng.integers(2**63)) if rng else None, rule),
                firsts[i : i + _EPISODES_PER_TASK],
            )
            for i in range(0, len(firsts), _EPISODES_PER_TASK)
        ]
        with reporting_bad_keys(self._policy):
            done = parallel_map(lambda task: self._play(*task, inspected), tasks, self._threads)
        offset = 0
        for played in done:
            played.ends[:] += offset
            offset += len(played.actions)
        return Played(*map(np.concatenate, zip(*done, strict=True)))

    def _play(self, actor: Actor, firsts: NDArray[np.int64], inspected: bool) -> Played:
        state = new_state(
            self._workload, self._policy, inspected=True, capacity=self._length, log=self._log
        )
        state.visible.rules["inspected"] = inspected  # One type of state needs one compilation.
        restart(state, 0, 0)
        trace = new_trace(_TRACE_STEPS, len(self._settings.feature_names))
        count = len(firsts)
        results = np.zeros((count, 3)), np.zeros(count, int), np.zeros(1, int)
        batch = Batch(firsts.copy(), self._length, self._scored, *results)
        pieces, steps = [], 0
        while (before := batch.done[0]) < count:
            stop_if_cancelled()
            play_episodes(state, actor, trace, batch)
            batch.ends[before : batch.done[0]] += steps
            steps += trace.filled[0]
            pieces.append(drain(trace))
        decisions = map(np.concatenate, zip(*pieces, strict=True))
        return Played._make((*batch.figures.T, batch.ends, *decisions))


def inspector_driver(
    label: str, settings: InspectorSettings, weights: Floats, watcher: Watcher | None = None
) -> Driver:
    """Return a driver that replays with these weights, and shows `watcher` its decisions."""
    actor = new_actor(settings, weights, settings.seed if settings.variant == AUTHORS else None)
    trace = new_trace(_REPLAY_TRACE_STEPS, len(settings.feature_names))

    def run(state: State) -> int:
        stop = play(state, actor, trace, NEVER)
        features, actions, _ = drain(trace)
        if watcher:
            watcher(features, actions)
        return stop

    return Driver(label, settings.policy, lambda _: run, inspects=True)
