"""Trains DRAS or IRLS with A2C. Importing this module imports JAX.

Episodes are chained along a stretch of the log: each begins in the state where an earlier one
ended. So they begin on a busy machine, with the backlog that the agent itself has left and with
the users' histories. Several episodes begin from each state, and serve as each other's baseline.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.interface import Checkpoint
from bide.batch.agents.picker.rewards import Objective, Prices, new_meter, read_meter, reset_meter
from bide.batch.agents.picker.rollout import (
    CRITIC_INPUTS,
    Actor,
    Trace,
    drain,
    joined,
    new_actor,
    new_trace,
    picker_driver,
    play,
)
from bide.batch.agents.picker.settings import KnownIds, PickerSettings, known_in
from bide.batch.agents.training import (
    COST_COLUMNS,
    CurveRow,
    LearnerState,
    Validator,
    empty_curve,
    replayed,
    run_epochs,
)
from bide.batch.engine.loop import Stop
from bide.batch.engine.simulation import classic_driver
from bide.batch.engine.state import new_state, state_bytes
from bide.batch.metrics import FIGURE_OF_METRIC
from bide.batch.workload.jobs import Workload
from bide.common.units import HOUR
from bide.learn import a2c
from bide.learn.dense import Dense, Floats, dense, forward_rows
from bide.learn.dense_jax import Learner, learner_of
from bide.learn.experience import Choices, fill_timed_advantages
from bide.learn.scorer import Layout, Slots, with_more_slots
from bide.runtime.compiled import bound
from bide.runtime.threads import parallel_map, stop_if_cancelled

_CHAINS = 4  # each has its own random stream, so the draws do not depend on the number of threads
_LOAD_RANGE = (0.9, 1.3)  # each chain's load is drawn from here, so that most episodes have a queue
_ID_DROPOUT = 0.2  # the share of ids that a chain hides, so that the unknown id's slot is trained
_FINAL_LEARNING_RATE = 0.1  # as a share of the first
_CRITIC = (CRITIC_INPUTS, 32, 16, 1)
_VALIDATE_EVERY = 5  # epochs
_VALIDATION_LOADS = (0.95, 1, 1.05, 1.1)
_JOBS_TO_SCALE_BY = 20_000  # how many jobs `_usual_return` replays at most
_TRACE_ROWS = 1 << 15  # offered jobs that an episode records between two returns to Python
_SMALLEST_SPREAD = 0.01  # added to the advantages' deviation, so near-equal episodes teach little
_CRITIC_STRIDE = 4  # the critic learns from every fourth state, since neighbours are much alike
_LARGEST_OUTPUT = 20  # the critic's output is a logarithm, and is clipped so it cannot overflow
# The safe variant's charges, in typical returns.
_WORK_PRICE = 1.0  # for putting off a horizon's work of the whole machine by one horizon
_OVERDUE_PRICE = 0.3  # for one job that waits a horizon beyond the bound

Values = NDArray[np.float64]


def train_picker(
    workload: Workload, settings: PickerSettings, past: Checkpoint | None, threads: int | None
) -> Iterator[Checkpoint]:
    earlier, later = settings.split(workload)
    reached = past if past and past.epochs else _first_checkpoint(earlier, settings, past)
    trainer = _Trainer(earlier, settings, KnownIds(**reached.ids), threads)
    validator = Validator(later, _VALIDATION_LOADS, settings.policy, settings.metric, threads)

    def validate(actor: Floats) -> CurveRow:
        row, loss = validator.with_loss(picker_driver("", settings, actor, trainer.known))
        return row | settings.costs(loss, row["longest_wait"], row["longest_wait_base"])

    return run_epochs(reached, past, settings.epochs, trainer.epoch, validate, _VALIDATE_EVERY)


def _first_checkpoint(
    workload: Workload, settings: PickerSettings, start: Checkpoint | None
) -> Checkpoint:
    """Return random weights, or those of `start` with slots added for the workload's new ids."""
    if start:
        before = KnownIds(**start.ids)
        known = before.with_ids_of(workload) if settings.sees_ids else before
        tables = settings.layout(known).tables
        actor = with_more_slots(start.weights, settings.layout(before), tables)
        learner = learner_of(actor, start.learner["critic"])
    else:
        known = known_in(workload, settings.sees_ids)
        rng = np.random.default_rng([settings.seed, 0])
        learner = a2c.new_learner(a2c.Shape(settings.layout(known), _CRITIC), rng)
    curve = empty_curve("oldest_rate", *COST_COLUMNS)
    return Checkpoint(learner.actor, learner._asdict(), curve, known._asdict())


class _Episode(NamedTuple):
    """One rollout. Its `times`, `states` and `rewards` have an extra entry for the final state."""

    trace: Trace
    jobs: int  # the number of jobs that arrived during the episode
    finished: bool  # whether the stretch has no job left, so that the last state's value is 0


class _EpisodeChain:
    """Plays through a stretch of the log, one group of episodes after another."""

    def __init__(
        self,
        stretch: Workload,
        tags: Slots,
        settings: PickerSettings,
        layout: Layout,
        prices: Prices,
    ) -> None:
        self._tags, self._settings, self._layout = tags, settings, layout
        self._state = new_state(stretch, settings.policy, picks=True)
        self._bytes = state_bytes(self._state)
        self._meter = new_meter(settings.objective, settings.paper_weights, len(stretch), prices)
        self._trace = new_trace(_TRACE_ROWS, layout)
        example = new_actor(np.zeros(layout.size, np.float32), layout, tags)
        self._play = bound(play, self._state, example, self._trace, self._meter, 0)
        self._reset = bound(reset_meter, self._meter, self._state)
        self.over = False  # whether the chain has reached the end of its stretch

    def episodes(self, actor: Floats, rng: np.random.Generator) -> list[_Episode]:
        """Play the next jobs several times from one state. The chain goes on from the last play."""
        picker = new_actor(actor, self._layout, self._tags, int(rng.integers(2**63)))
        until = int(self._state.visible.machine["arrived"]) + self._settings.episode_jobs
        saved = [each.copy() for each in self._bytes]
        played: list[_Episode] = []
        for _ in range(self._settings.rollouts):
            for target, source in zip(self._bytes, saved, strict=True):
                target[...] = source
            played.append(self._episode(picker, until))
        self.over = played[-1].finished
        return played

    def _episode(self, picker: Actor, until: int) -> _Episode:
        state, meter, pieces, stop = self._state, self._meter, [], Stop.PAUSED.value
        self._reset(meter, state)
        before = int(state.visible.machine["arrived"])
        while stop == Stop.PAUSED:
            stop_if_cancelled()
            stop = self._play(state, picker, self._trace, meter, until)
            pieces.append(drain(self._trace))
        trace, jobs = joined(pieces), int(state.visible.machine["arrived"]) - before
        if stop == Stop.PICK:  # the last decision was not carried out, so keep only its state
            rows = trace.ends[-2] if len(trace.ends) > 1 else 0
            undone: dict[str, Any] = {"ends": trace.ends[:-1], "actions": trace.actions[:-1]}
            return _Episode(
                trace._replace(features=trace.features[:rows], slots=trace.slots[:rows], **undone),
                jobs,
                finished=False,
            )
        last = {
            "times": np.append(trace.times, state.visible.machine["now"]),
            "rewards": np.append(trace.rewards, read_meter(meter, state)),
            "states": np.pad(trace.states, ((0, 1), (0, 0))),
        }
        return _Episode(trace._replace(**last), jobs, finished=True)


class _Trainer:
    """Runs epochs. In each, all the chains play in parallel between two A2C updates."""

    def __init__(
        self, workload: Workload, settings: PickerSettings, known: KnownIds, threads: int | None
    ) -> None:
        self.known = known
        self._workload, self._settings, self._threads = workload, settings, threads
        self._shape, self._tags = a2c.Shape(settings.layout(known), _CRITIC), known.tags(workload)
        self._updates = -(-settings.episodes // (settings.rollouts * _CHAINS))
        self._length = min(len(workload), (self._updates + 1) * settings.episode_jobs)
        self._scale = _usual_return(workload, settings)
        self._prices = _prices(workload, settings, self._scale)

    def epoch(self, epoch: int, state: LearnerState) -> tuple[LearnerState, CurveRow]:
        """Train for one epoch. It begins new chains, so that resuming changes nothing."""
        settings, learner = self._settings, Learner(**state)
        hyper = a2c.Hyperparameters(*settings.annealed(epoch, _FINAL_LEARNING_RATE))
        rngs = [np.random.default_rng([settings.seed, epoch, place]) for place in range(_CHAINS)]
        chains: dict[int, _EpisodeChain] = {}
        tally = np.zeros((_CHAINS, 4))  # reward, jobs, picks of the oldest, and decisions

        def learn(place: int) -> a2c.Gradient:
            if place not in chains or chains[place].over:
                chains[place] = self._new_chain(rngs[place])
            played = chains[place].episodes(learner.actor, rngs[place])
            critic = dense(learner.critic, self._shape.critic)
            found = _experience(played, critic, settings, self._scale)
            tally[place] += (
                sum(episode.trace.rewards.sum() for episode in played),
                sum(episode.jobs for episode in played),
                (found.actions == 0).sum(),
                len(found.actions),
            )
            return a2c.gradient(learner, self._shape, found, hyper)

        for _ in range(self._updates):
            gradients = parallel_map(learn, range(_CHAINS), self._threads)
            learner = a2c.update(learner, gradients, hyper)
        reward, jobs, oldest, decisions = tally.sum(axis=0)
        rate = oldest / decisions if decisions else 1.0
        return learner._asdict(), {"reward": reward / max(jobs, 1), "oldest_rate": rate}

    def _new_chain(self, rng: np.random.Generator) -> _EpisodeChain:
        """Begin a chain on a random stretch of the log, at a random load, with some ids hidden.

        The first row is drawn from beyond both ends of the log and then clipped, so that the first
        and last jobs are trained on about as often as the others.
        """
        last = len(self._workload) - self._length
        overhang = self._length // 2
        first = int(np.clip(rng.integers(-overhang, last + overhang + 1), 0, last))
        stretch = self._workload.window(first, self._length).with_load(rng.uniform(*_LOAD_RANGE))
        tags = self._tags[first : first + self._length].copy()
        for table, slots in enumerate(self._shape.actor.tables):
            tags[:, table] *= (rng.random(slots) >= _ID_DROPOUT)[tags[:, table]]
        return _EpisodeChain(stretch, tags, self._settings, self._shape.actor, self._prices)


def _usual_return(workload: Workload, settings: PickerSettings) -> float:
    """Estimate the size of a typical return, by which the rewards are divided.

    It is a quarter of what the base policy loses within the horizon, since most days are quiet.
    """
    some = workload.window(0, min(len(workload), _JOBS_TO_SCALE_BY))
    span = some.jobs["submit"][-1] - some.jobs["submit"][0]
    jobs_ahead: float = max(1, len(some) * min(1, settings.horizon_seconds / max(span, 1)))
    if settings.objective == Objective.PAPER:
        return jobs_ahead * sum(settings.paper_weights) / 40
    figures = replayed(classic_driver(settings.policy), some)
    base = max(1.0, float(getattr(figures, FIGURE_OF_METRIC[settings.metric])))
    per_job = {
        Objective.BSLD: base,
        Objective.WAIT: base / HOUR,
        Objective.MAX_BSLD: base / jobs_ahead / 10,
    }
    return jobs_ahead * per_job[settings.objective] / 4


def _prices(workload: Workload, settings: PickerSettings, scale: float) -> Prices:
    """Return the safe variant's charges for work that is put off, and for waits past the bound."""
    if not settings.is_safe:
        return Prices()
    horizon = settings.horizon_seconds
    work = _WORK_PRICE * scale / (workload.procs * horizon) / horizon
    return Prices(work, _OVERDUE_PRICE * scale / horizon)


def _experience(
    played: list[_Episode], critic: Dense, settings: PickerSettings, scale: float
) -> Choices:
    """Turn episodes that began in the same state into what A2C learns from.

    `scale` is the size of a typical return. The critic's targets are returns on a log scale.
    """
    advantages, returns = zip(
        *(_advantages(episode, critic, settings, scale) for episode in played), strict=True
    )
    centred = minus_group_baseline([episode.trace.times[:-1] for episode in played], advantages)
    # Each group is scaled by its own deviation, or a few bad days would outweigh all the others.
    spread = (centred.std() if len(centred) else 0) + _SMALLEST_SPREAD
    trace = joined([episode.trace for episode in played])
    states = np.concatenate([episode.trace.states[:-1] for episode in played])[::_CRITIC_STRIDE]
    targets = np.concatenate(returns)[::_CRITIC_STRIDE]
    return Choices(
        trace.features,
        trace.slots,
        trace.ends,
        trace.actions,
        (centred / spread).astype(np.float32),
        states,
        (np.sign(targets) * np.log1p(np.abs(targets))).astype(np.float32),
    )


def minus_group_baseline(times: list[NDArray[np.int64]], advantages: tuple[Values, ...]) -> Values:
    """Subtract from each advantage the mean of the other episodes' advantages at the same time.

    A return depends far more on which jobs arrive next than on any pick. The critic cannot foresee
    those arrivals, but the other episodes have the same ones.
    """
    every = np.concatenate(times)
    whose = np.repeat(np.arange(len(times)), list(map(len, times)))
    others, count = np.zeros(len(every)), np.zeros(len(every))
    for episode, (its_times, its_advantages) in enumerate(zip(times, advantages, strict=True)):
        if len(its_times):
            others += np.interp(every, its_times, its_advantages) * (whose != episode)
            count += whose != episode
    return np.concatenate(advantages) - others / np.maximum(count, 1)


def _advantages(
    episode: _Episode, critic: Dense, settings: PickerSettings, scale: float
) -> tuple[Values, Values]:
    """Return the advantage and the return of each decision of an episode."""
    trace = episode.trace
    outputs = np.empty((len(trace.states), 1), np.float32)
    forward_rows(critic, trace.states, outputs)
    logs = outputs.ravel().clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT)
    values = np.sign(logs) * np.expm1(np.abs(logs))
    values[-1] *= not episode.finished
    elapsed = np.diff(trace.times) / settings.horizon_seconds + 1e-9
    # A reward is taken as spread evenly over its step, and is discounted within it.
    rewards = trace.rewards[1:] / scale * -np.expm1(-elapsed) / elapsed
    found = np.empty(len(elapsed))
    fill_timed_advantages(values, rewards, np.exp(-elapsed), float(settings.gae_lambda), found)
    return found, found + values[:-1]
