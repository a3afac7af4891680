"""Simple rules for an inspector. Training begins with a network that imitates one of them.

A rejection pays only if it is repeated dozens of times, which random exploration may never try.
"""

from itertools import product
from typing import Any, NamedTuple

from bide.batch.agents.inspector.features import FeatureSet, scaled_request
from bide.batch.policy.spec import MAX_REJECTIONS
from bide.runtime.compiled import inlined


class Rule(NamedTuple):
    """Which heads to reject. One that fits is rejected if it is long and would take the room."""

    applies: bool = True
    unfit: bool = False  # whether to reject a head that does not fit
    long: float = 0.0  # a job is long if it requests more seconds than this
    room: float = 0.0  # the share of the machine that a long job must leave free
    patience: int = 0  # a job that fits is accepted after this many rejections


NO_RULE = Rule(applies=False)
ACCEPT_ALL, FIT = Rule(), Rule(unfit=True)
RULES = (
    ACCEPT_ALL,
    FIT,
    *(
        Rule(True, *values)
        for values in product(
            (False, True),
            (600.0, 3600.0, 14_400.0),
            (0.02, 0.05, 0.1, 0.2, 0.4),
            (4, 16, MAX_REJECTIONS),
        )
    ),
)


@inlined
def rule_rejects(rule: Rule, feature_set: int, features: Any) -> Any:
    """Apply a rule to one decision's features, or to an array with one row per feature."""
    request, width, free = features[1], features[2], features[3]
    rejections = features[4] * MAX_REJECTIONS * (feature_set != FeatureSet.RAW)  # raw has no count
    takes_room = (request > scaled_request(rule.long, feature_set)) & (free - width < rule.room)
    held_back = (width <= free) & takes_room & (rejections + 0.5 < rule.patience)
    return held_back | ((width > free) & rule.unfit)
