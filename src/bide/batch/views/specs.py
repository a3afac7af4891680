"""Explains policy specs in words, for readers who have not met them before."""

from collections.abc import Iterable, Iterator

from bide.batch.policy.disciplines import DISCIPLINES, OWN_DISCIPLINES, SITE_DISCIPLINES
from bide.batch.policy.orders import ORDERS
from bide.batch.policy.spec import OPTIONS, Policy, parse_policy
from bide.common.errors import InputError
from bide.render.parts import GAP, Part, plain, table

SLOWDOWN = plain(
    "Slowdown is a job's wait plus its run time, divided by its run time or by 10 s if that is "
    "more.",
    "dim",
)


def legend(labels: Iterable[str]) -> Iterator[Part]:
    """Yield a table that explains each term of these policies once, or nothing if none is a spec.

    Labels that are not specs, such as the names of models, are passed over.
    """
    policies = list(_parsed(labels))
    own = {name: each.summary for name, each in OWN_DISCIPLINES.items()}
    disciplines = DISCIPLINES | SITE_DISCIPLINES | own
    terms = {each.discipline: disciplines[each.discipline] for each in policies}
    for policy in policies:
        if order := str(policy).partition(",")[0].partition(":")[2]:
            terms[f":{order}"] = ORDERS[order].summary
    for policy in policies:
        terms |= {f"{name}=": OPTIONS[name].summary for name in policy.given_options}
        if policy.backfill:
            terms.setdefault(f":{policy.backfill.name}", policy.backfill.summary)
    if terms:
        rows = ((term.strip(":="), meaning) for term, meaning in terms.items())
        yield from (GAP, table(["in a policy", "means"], rows, left=2)._replace(is_legend=True))


def _parsed(labels: Iterable[str]) -> Iterator[Policy]:
    for label in dict.fromkeys(labels):
        try:
            yield parse_policy(label)
        except InputError:
            continue
