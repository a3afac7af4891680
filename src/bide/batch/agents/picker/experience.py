"""From the episodes that began in one state to what A2C learns from."""

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.picker.rollout import joined
from bide.batch.agents.picker.settings import PickerSettings
from bide.batch.agents.picker.walk import Episode
from bide.learn.advantage import Choices, fill_timed_advantages
from bide.learn.dense import Dense, forward_rows

_SMALLEST_SPREAD = 0.01  # episodes that hardly differ should teach little
_STATES_APART = 4  # neighbouring states are much alike
_LARGEST_OUTPUT = 20

Values = NDArray[np.float64]


def experience(
    played: list[Episode], critic: Dense, settings: PickerSettings, scale: float
) -> Choices:
    """`scale` is the size of a usual return. The critic gives returns on a log scale."""
    advantages, returns = zip(
        *(_advantages(episode, critic, settings, scale) for episode in played), strict=True
    )
    centred = against_siblings([episode.trace.times[:-1] for episode in played], advantages)
    # A few bad days would otherwise outweigh all the others.
    spread = (centred.std() if len(centred) else 0) + _SMALLEST_SPREAD
    trace = joined([episode.trace for episode in played])
    states = np.concatenate([episode.trace.states[:-1] for episode in played])[::_STATES_APART]
    targets = np.concatenate(returns)[::_STATES_APART]
    return Choices(
        trace.features,
        trace.slots,
        trace.ends,
        trace.actions,
        (centred / spread).astype(np.float32),
        states,
        (np.sign(targets) * np.log1p(np.abs(targets))).astype(np.float32),
    )


def against_siblings(times: list[NDArray[np.int64]], advantages: tuple[Values, ...]) -> Values:
    """Each advantage less the mean of the other episodes' at the same time.

    What arrives next sways a return far more than any pick, and the critic cannot foresee it.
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
    episode: Episode, critic: Dense, settings: PickerSettings, scale: float
) -> tuple[Values, Values]:
    """With the returns."""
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
