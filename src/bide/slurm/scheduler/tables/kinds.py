"""Builds a kind for each request in each of its partitions, and finds those that cannot run."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.engine.rules.view import NEVER
from bide.common.units import MINUTE
from bide.runtime.compiled import kernel
from bide.runtime.references import pass_by_reference, referred
from bide.slurm.scheduler.rules.selection import select
from bide.slurm.scheduler.rules.view import FIRST_GPU, KIND, NONE, Nodes, Tres
from bide.slurm.scheduler.tables.accounting import Accounting, Standing
from bide.slurm.scheduler.tables.hardware import Hardware
from bide.slurm.scheduler.tables.priority import fixed_priorities, set_precedence
from bide.slurm.scheduler.tables.requests import distinct, group_requests, spread
from bide.slurm.site.hostlist import expand
from bide.slurm.site.model import ALL_MEMORY, Partition, Site

# The reasons under which jobs are counted as skipped. Users see these texts.
NO_PARTITION = "in a partition that the site lacks"
PARTITION_DOWN = "in a partition that starts no jobs"
TOO_LONG = "over its partition's time limit"
NODE_COUNT = "outside its partition's limits on nodes"
NO_NODES = "fits on no nodes of its partition"
OVER_LIMIT = "beyond a limit of its QOS or association"

_NODE_NEED = (
    *("least_cpus", "exclusive", "cpu_cap", "mem_per_node", "mem_per_cpu"),
    *("gpus", "first_gpu", "stop_gpu", "preempts"),
)
"""The fields of a kind that decide whether a node is of use to it."""
_SHAPE = (
    *("node_need", "cpus", "nodes", "max_nodes", "cpus_per_task", "cpus_per_node"),
    *("node_set", "required"),
)
"""The fields of a kind that decide whether it fits."""


class Kinds:
    """The kinds of a site's jobs. `records` and `asked` have only those that could run."""

    def __init__(self, site: Site, jobs: pl.DataFrame) -> None:
        self.site, self.hardware = site, Hardware(site)
        self.accounting = Accounting(site, self.hardware)
        self.reservations = list(dict.fromkeys(each.name for each in site.reservations))
        self.billing_weights = np.array(
            [self.hardware.vector(p.billing_weights or {"cpu": 1}, 0) for p in site.partitions],
            np.float64,
        )
        self.billing_weights[:, Tres.BILLING] = 0
        requests = group_requests(site, jobs)
        self.request_of_job, self._choices = requests.of_job, requests.choices
        self.records = np.zeros(len(self._choices), KIND)
        self.asked = np.zeros((len(self._choices), len(self.hardware.tres)), np.int64)
        self.preempts = np.zeros((0, 0), bool)
        reasons = np.full(len(self.records), None, object)
        if len(self.records):
            self._fill()
            for reason, refused in reversed(list(self._refusals())):
                reasons[refused] = reason
        numbers, runs = self._column("number"), np.equal(reasons, None)  # type: ignore[call-overload]
        self.records, self.asked = self.records[runs], self.asked[runs]
        self.count_of_request = np.bincount(numbers[runs], minlength=requests.total)
        self.first_of_request = np.cumsum(self.count_of_request) - self.count_of_request
        self._refusal_of_request = np.full(requests.total, NO_PARTITION, object)
        self._refusal_of_request[numbers[::-1]] = reasons[::-1]
        self._refusal_of_request[self.count_of_request > 0] = None

    def refusals(self) -> pl.Series:
        """Return for each job why the site could never run it, or null."""
        reasons = pl.Series("refusal", self._refusal_of_request.tolist(), pl.String)
        return reasons.gather(self.request_of_job)

    def of_rows(self, rows: NDArray[np.int64], site: Site) -> "Kinds":
        """Return the kinds of these jobs alone, on a site that differs only in its calendar."""
        other = copy.copy(self)
        other.site, other.hardware = site, self.hardware.of(site)
        requests, other.request_of_job = np.unique(self.request_of_job[rows], return_inverse=True)
        other.count_of_request = counts = self.count_of_request[requests]
        other.first_of_request = np.cumsum(counts) - counts
        other._refusal_of_request = self._refusal_of_request[requests]
        shifts = self.first_of_request[requests] - other.first_of_request
        kept = np.arange(counts.sum()) + np.repeat(shifts, counts)
        other.records, other.asked = self.records[kept], self.asked[kept]
        other.records["node_need"] = np.unique(other.records["node_need"], return_inverse=True)[1]
        return other

    def _fill(self) -> None:
        site, kinds = self.site, self.records
        kinds["partition"], kinds["user"] = self._column("partition"), self._column("user_number")
        kinds["limit"] = kinds["planned_limit"] = self._column("request")
        kinds["may_requeue"] = self._choices["requeue"].fill_null(site.scheduler.job_requeue)
        owners, self._owner = distinct(self._choices, "user", "account", "qos", "partition")
        self._standings = [
            self.accounting.standing(user, account, qos, site.partitions[partition])
            for user, account, qos, partition in owners.iter_rows()
        ]
        self._fill_accounting(owners)
        self._fill_shapes()
        self._fill_node_sets()
        self._fill_asked()
        qos = [each.qos for each in self._standings]
        self.preempts = set_precedence(site, kinds, qos, self._owner)
        kinds["node_need"] = self._numbered(_NODE_NEED)
        of_qos = self._of_owner(lambda each: each.qos.priority)
        of_association = self._of_owner(lambda each: each.association_priority)
        sizes = {"first_priority": kinds["cpus"], "fixed_priority": self.asked[:, Tres.CPU]}
        for field, cpus in sizes.items():
            terms = fixed_priorities(self.hardware, kinds, self.asked, cpus, of_qos, of_association)
            kinds[field] = terms - self._column("nice")

    def _fill_accounting(self, owners: pl.DataFrame) -> None:
        kinds, scheduler = self.records, self.site.scheduler
        for field in ("association", "first_charge", "stop_charge", "job_caps"):
            kinds[field] = spread([getattr(each, field) for each in self._standings], self._owner)
        kinds["usage_factor"] = self._of_owner(lambda each: each.qos.usage_factor, np.float64)
        kinds["may_reserve"] = self._of_owner(lambda each: "noreserve" not in each.qos.flags)
        if self.site.preempt.by != "none":  # Slurm expects such a job to be preempted in time.
            kinds["planned_limit"][~kinds["may_reserve"]] = MINUTE
        kinds["least_to_reserve"] = self._of_owner(
            lambda each: each.least_to_reserve or scheduler.bf_min_prio_reserve
        )
        if "accrue_always" not in self.site.priority.flags:
            kinds["accrual_limited"] = self._of_owner(lambda each: each.limits_accrual)
        owners = owners.with_columns(
            association=pl.Series([s.association for s in self._standings])
        )
        groups = [("user",), ("partition",), ("user", "partition"), ("association",)]
        for place, group in enumerate(groups):
            numbers = distinct(owners, *group)[1]
            kinds["depth_groups"][:, place] = (len(groups) * numbers + place)[self._owner]
        names, numbers = distinct(self._choices, "reservation")
        known = {name: number for number, name in enumerate(self.reservations)}
        flexible = {
            each.name: self.hardware.number(self.hardware.members(each.nodes))
            for each in sorted(self.site.reservations, key=lambda each: -each.begin)
            if "flex" in each.flags
        }
        kinds["reservation"] = spread([known.get(name, NONE) for name in names[:, 0]], numbers)
        kinds["preferred"] = spread([flexible.get(name, NONE) for name in names[:, 0]], numbers)
        kinds["flexible"] = kinds["preferred"] != NONE

    def _fill_shapes(self) -> None:
        """Make the counts of CPUs, tasks and nodes agree, and apply the site's defaults."""
        kinds, select_settings = self.records, self.site.select
        nodes, per_node = self._column("nodes"), self._column("cpus_per_node")
        cpus = np.where(per_node > 0, nodes * per_node, np.maximum(self._column("cpus"), nodes))
        per_task = np.where(per_node > 0, per_node, self._column("cpus_per_task"))
        per_task = np.where((cpus % per_task == 0) & (cpus >= nodes * per_task), per_task, 1)
        kinds["cpus"], kinds["nodes"] = cpus, nodes
        kinds["cpus_per_node"], kinds["cpus_per_task"] = per_node, per_task
        most = np.minimum(self._column("max_nodes"), cpus // per_task)
        most = np.minimum(most, np.minimum(self._most_nodes(), len(self.site.nodes)))
        most = np.minimum(most, self._most_tres()[:, Tres.NODE])
        kinds["max_nodes"] = np.maximum(most, nodes)
        # A job that names no number of nodes has as many as it has tasks for its most.
        has_range = self._column("max_nodes") < cpus // per_task
        has_range &= self._choices["required_nodes"].is_null().to_numpy()
        kinds["prefers_most_nodes"] = has_range & (per_node == 0)
        kinds["least_cpus"] = np.where(kinds["max_nodes"] == 1, cpus, per_task)
        kinds["linear"] = select_settings.linear
        kinds["exclusive"] = self._column("exclusive") | select_settings.linear
        kinds["exclusive"] |= self._of_partition(lambda each: each.exclusive, bool)
        kinds["least_loaded"] = self._of_partition(lambda each: each.least_loaded, bool)
        kinds["least_loaded"] |= select_settings.least_loaded
        kinds["least_loaded"] &= not select_settings.linear
        kinds["cpu_cap"] = self._of_partition(lambda p: self.hardware.cpu_caps.get(p.name, NONE))
        kinds["cpu_cap"][kinds["exclusive"]] = NONE

        per_node, per_cpu = self._column("mem_per_node"), self._column("mem_per_cpu")
        defaults, unset = self._of_partition(self._default_memory), (per_node | per_cpu) == 0
        kinds["mem_per_node"] = np.where(unset, defaults[:, 0], per_node)
        kinds["mem_per_cpu"] = np.where(unset, defaults[:, 1], per_cpu * (per_node == 0))
        kinds["gpus"] = self._column("gpus_per_node")
        names, numbers = distinct(self._choices, "gpu_type")
        columns = spread([self._gpu_columns(name) for name in names[:, 0]], numbers)
        kinds["first_gpu"], kinds["stop_gpu"] = columns.T

    def _default_memory(self, partition: Partition) -> tuple[int, int]:
        """Return the memory per node and per CPU of a job that asks for none."""
        for policy in (partition.memory, self.site.select.memory):
            if policy.default_per_cpu or policy.default_per_node:
                return policy.default_per_node or 0, policy.default_per_cpu or 0
        return ALL_MEMORY if self.hardware.counts_memory else 0, 0

    def _gpu_columns(self, gpu_type: str | None) -> tuple[int, int]:
        if not gpu_type:
            return FIRST_GPU, self.hardware.stop_gpu
        if gpu_type not in self.hardware.gpu_types:
            return FIRST_GPU, FIRST_GPU
        column = FIRST_GPU + self.hardware.gpu_types.index(gpu_type)
        return column, column + 1

    def _fill_node_sets(self) -> None:
        hardware, kinds = self.hardware, self.records
        named = pl.when(pl.col("required_nodes").is_not_null()).then(pl.Series(kinds["max_nodes"]))
        columns = ("partition", "features", "excluded_nodes", "required_nodes", "most", "whole")
        whole = kinds["exclusive"] & (not self.site.select.linear)
        wishes, numbers = distinct(self._choices.with_columns(most=named, whole=whole), *columns)
        found = []
        for partition, features, excluded, required, most, whole in wishes.iter_rows():
            members = hardware.partitions[partition] & hardware.with_features(features)
            members &= hardware.in_service & ~hardware.listed(excluded)
            if whole and (cap := self.site.partitions[partition].max_cpus_per_node) is not None:
                members &= hardware.specs["cpus"] <= cap
            wanted, count = hardware.listed(required), len(set(expand(required or "")))
            if count and count > most:  # From Slurm 23.02, the job then chooses among them.
                members, count = members & wanted, 0
            members &= count == wanted.sum() or not count
            smallest = [
                hardware.specs[field][members].min(initial=NEVER) * members.any()
                for field in ("cpus", "memory")
            ]
            largest = hardware.specs["cpus"][members].max(initial=1)
            must_have = hardware.number(wanted) if count else NONE
            found.append((hardware.number(members), must_have, count, largest, *smallest))
        kinds["node_set"], kinds["required"], count, largest, *self._smallest = spread(
            found, numbers
        ).T
        kinds["nodes"] = np.maximum(kinds["nodes"], count)
        kinds["fewest_nodes"] = np.maximum(kinds["nodes"], -(-kinds["cpus"] // largest))

    def _fill_asked(self) -> None:
        """Work out the least that each kind takes of each trackable resource."""
        kinds, asked, (node_cpus, node_memory) = self.records, self.asked, self._smallest
        nodes, per_node = kinds["nodes"], kinds["mem_per_node"]
        asked[:, Tres.CPU] = np.maximum(kinds["cpus"], kinds["exclusive"] * nodes * node_cpus)
        asked[:, Tres.MEMORY] = nodes * np.where(per_node == ALL_MEMORY, node_memory, per_node)
        asked[:, Tres.MEMORY] += kinds["cpus"] * kinds["mem_per_cpu"]
        asked[:, Tres.NODE], asked[:, Tres.GPU] = nodes, nodes * kinds["gpus"]
        typed = np.flatnonzero(kinds["stop_gpu"] - kinds["first_gpu"] == 1)
        columns = kinds["first_gpu"][typed] - FIRST_GPU + Tres.FIRST_GPU_TYPE
        asked[typed, columns] = asked[typed, Tres.GPU]
        terms = asked * self.billing_weights[kinds["partition"]]
        most = "max_tres" in self.site.priority.flags
        kinds["billing"] = terms.max(1) if most else terms.cumsum(1)[:, -1]
        asked[:, Tres.BILLING] = kinds["billing"]

    def _refusals(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        kinds, asked = self.records, self.asked
        nodes, limit = kinds["nodes"], kinds["limit"]
        yield PARTITION_DOWN, self._of_partition(lambda each: not each.starts_jobs, bool)
        max_time = self._of_partition(lambda each: each.max_time or NEVER)
        yield TOO_LONG, (limit > max_time) & ~self._has_flag("partitiontimelimit")
        too_few = nodes < self._of_partition(lambda each: each.min_nodes)
        too_few &= ~self._has_flag("partitionminnodes")
        yield NODE_COUNT, too_few | (nodes > self._most_nodes())
        shapes = self._numbered(_SHAPE)
        examples = kinds[np.unique(shapes, return_index=True)[1]]
        fits = np.zeros(len(examples), bool)
        _fit_on_empty_nodes(self.hardware.nodes(), examples, fits)
        yield NO_NODES, ~fits[shapes]
        seconds = asked * limit[:, None].astype(np.float64)
        over = asked > self._most_tres()
        over |= asked // nodes[:, None] > self._per_job("max_tres_per_node", NEVER)
        over |= seconds / MINUTE > self._per_job("max_tres_minutes", NEVER)
        over |= seconds > self._of_owner(lambda each: each.most_seconds)
        over |= asked < self._per_job("min_tres", 0)
        too_long = limit > self._of_owner(lambda each: each.per_job.max_wall or NEVER)
        yield OVER_LIMIT, over.any(1) | too_long | (self._of_owner(lambda s: s.most_jobs) == 0)

    def _numbered(self, fields: tuple[str, ...]) -> NDArray[np.int64]:
        """Return a number for each kind, which is equal where these fields are."""
        return distinct(pl.DataFrame({each: self.records[each] for each in fields}), *fields)[1]

    def _most_nodes(self) -> Any:
        most = self._of_partition(lambda p: NEVER if p.max_nodes is None else p.max_nodes)
        return np.where(self._has_flag("partitionmaxnodes"), NEVER, most)

    def _most_tres(self) -> Any:
        of_groups = self._of_owner(lambda each: each.most_tres)
        return np.minimum(self._per_job("max_tres", NEVER), of_groups)

    def _per_job(self, name: str, default: int) -> Any:
        return self._of_owner(lambda s: self.hardware.vector(getattr(s.per_job, name), default))

    def _has_flag(self, flag: str) -> Any:
        return self._of_owner(lambda each: flag in each.qos.flags, bool)

    def _of_owner(self, value: Callable[[Standing], Any], dtype: Any = np.int64) -> Any:
        return spread(list(map(value, self._standings)), self._owner, dtype)

    def _of_partition(self, value: Callable[[Partition], Any], dtype: Any = np.int64) -> Any:
        return spread(list(map(value, self.site.partitions)), self.records["partition"], dtype)

    def _column(self, name: str) -> Any:
        return self._choices[name].to_numpy()


pass_by_reference(Nodes)  # as in a replay, so that `select` is compiled only once


@kernel
def _fit_on_empty_nodes(machine: Nodes, kinds: Any, fits: Any) -> None:
    nodes = referred(machine)
    for index in range(len(kinds)):
        fits[index] = select(nodes, nodes.total, kinds[index], nodes.sets[kinds[index].node_set])
