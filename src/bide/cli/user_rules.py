"""The flags that choose what users do after a change to their site."""

from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Parameter

from bide.cli.help_page import USERS
from bide.common.units import spell_duration
from bide.render.report import SAFE_TO_SHOW
from bide.slurm.studies.scenarios import UserRules


@Parameter(name="*", group=USERS)
@dataclass(frozen=True, kw_only=True)
class UserRuleFlags:
    new_partition: Annotated[str, SAFE_TO_SHOW] = UserRules.new_partition
    """Jobs that fit a new partition are submitted to it as well as to their own (also), only to it
    (move), or never to it (unused)."""
    removed_partition: str = UserRules.removed_partition
    """The jobs of a removed partition follow its nodes (nearest), go to the partition that you
    name, or are rejected (reject)."""
    too_long: Annotated[str, SAFE_TO_SHOW] = UserRules.too_long
    """A job that runs longer than a new time limit is split into a chain of jobs (chain), or is
    rejected (reject)."""
    restart_cost: Annotated[str, SAFE_TO_SHOW] = spell_duration(UserRules.restart_cost)
    """The time that each later job of such a chain spends on restarting."""
    new_qos: str = UserRules.new_qos
    """Which jobs use a new QOS: a share of those that may, or those named by user=, account=,
    partition= or qos=, like account=physics,biology."""
    preempted: Annotated[str, SAFE_TO_SHOW] = UserRules.preempted
    """A job that is preempted because of the change starts again from its beginning (restart), or
    is lost (cancel)."""
    rejected: Annotated[str, SAFE_TO_SHOW] = UserRules.rejected
    """Jobs that a change rejects are left out of every replay, so that it gains nothing by shedding
    work (leave-out), or only out of its own replay (vanish)."""
    newly_runnable: Annotated[str, SAFE_TO_SHOW] = UserRules.newly_runnable
    """Logged jobs that only the changed site can run are left out of every replay (leave-out), or
    are added to that site's replay (add)."""
    margin: Annotated[float, SAFE_TO_SHOW] = UserRules.margin
    """With --accurate, the fraction that users add to what their jobs really use."""

    @property
    def rules(self) -> UserRules:
        return UserRules.from_keywords(**asdict(self))


USUAL_RULES = UserRuleFlags()
