"""A site's nodes as arrays: their resources, and the sets of them that jobs may use."""

import copy
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from bide.runtime.compiled import one
from bide.slurm.scheduler.rules.bitsets import packed
from bide.slurm.scheduler.rules.view import (
    CANDIDATE,
    CPUS,
    FIRST_GPU,
    MEMORY,
    NEED,
    NODE,
    NONE,
    RUN,
    Nodes,
)
from bide.slurm.site.features import matches
from bide.slurm.site.hostlist import expand
from bide.slurm.site.model import Node, Site

Members = NDArray[np.bool_]
_UNCOUNTED_MEMORY = 2**50  # a node's memory if the site does not schedule by it


class Hardware:
    """The nodes of a site. It numbers each set of nodes as it is first asked for."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.names = [node.name for node in site.nodes]
        self.index = {name: index for index, name in enumerate(self.names)}
        self.gpu_types = sorted({name for node in site.nodes for name in node.gpus})
        self.tres = ["cpu", "mem", "node", "billing", "gres/gpu"]
        self.tres += [f"gres/gpu:{name}" for name in self.gpu_types]
        self.stop_gpu = FIRST_GPU + len(self.gpu_types)
        capped = [each for each in site.partitions if each.max_cpus_per_node is not None]
        self.cpu_caps = {each.name: self.stop_gpu + place for place, each in enumerate(capped)}
        self.in_service = np.array([node.in_service and node.cpus > 0 for node in site.nodes])
        self.specs = np.zeros(len(site.nodes), NODE)
        for field in ("cpus", "memory", "weight"):
            self.specs[field] = [getattr(node, field) for node in site.nodes]
        unit = site.select.unit
        self.specs["unit"] = [_cpus_in(node, unit) for node in site.nodes]
        self.specs["grain"] = [_cpus_in(node, unit.replace("cpu", "core")) for node in site.nodes]
        self.specs["first_slot"] = NONE
        self.specs["outages"] = ~self.in_service
        self.total = np.zeros((len(site.nodes), self.stop_gpu + len(capped)), np.int64)
        self.total[:, CPUS] = self.specs["cpus"]
        self.total[:, MEMORY] = self.specs["memory"] if self.counts_memory else _UNCOUNTED_MEMORY
        for column, name in enumerate(self.gpu_types, FIRST_GPU):
            self.total[:, column] = [node.gpus.get(name, 0) for node in site.nodes]
        for each in capped:
            self.total[:, self.cpu_caps[each.name]] = each.max_cpus_per_node or 0
        self.partitions = [self.members(each.nodes) for each in site.partitions]
        self._sets: dict[bytes, int] = {}
        self._of_hosts: dict[str | None, bytes] = {}
        self._with_features: dict[str | None, Members] = {}

    def of(self, site: Site) -> "Hardware":
        """Return a copy for a site with the same nodes and partitions, which numbers on alone."""
        other = copy.copy(self)
        other.site, other._sets = site, dict(self._sets)
        return other

    @property
    def counts_memory(self) -> bool:
        return self.site.select.counts_memory

    def members(self, names: Iterable[str]) -> Members:
        """Return which nodes have these names. Names that the site lacks are passed over."""
        members = np.zeros(len(self.names), bool)
        members[[self.index[name] for name in names if name in self.index]] = True
        return members

    def listed(self, hosts: str | None) -> Members:
        return self.members(expand(hosts or ""))

    def with_features(self, expression: str | None) -> Members:
        if expression not in self._with_features:
            offered = [node.features for node in self.site.nodes]
            verdicts = {features: matches(expression, features) for features in set(offered)}
            self._with_features[expression] = np.array([verdicts[each] for each in offered])
        return self._with_features[expression]

    def number(self, members: Members) -> int:
        """Return the row of this set of nodes in `Nodes.sets`."""
        return self._sets.setdefault(packed(members).tobytes(), len(self._sets))

    def number_of_hosts(self, hosts: str | None) -> int:
        """Return the `number` of the nodes in a host list."""
        if hosts not in self._of_hosts:
            self._of_hosts[hosts] = packed(self.listed(hosts)).tobytes()
        return self._sets.setdefault(self._of_hosts[hosts], len(self._sets))

    def vector(self, amounts: Mapping[str, float], default: float) -> list[float]:
        """Return amounts of trackable resources in the order of the engine's columns."""
        return [amounts.get(name, default) for name in self.tres]

    def totals(self, members: Members) -> list[int]:
        """Return the trackable resources of these nodes together, with billing as 0."""
        specs, gpus = self.specs[members], self.total[members, FIRST_GPU : self.stop_gpu].sum(0)
        return [specs["cpus"].sum(), specs["memory"].sum(), len(specs), 0, gpus.sum(), *gpus]

    def nodes(self) -> Nodes:
        """Return the engine's arrays, with the sets that have been numbered so far."""
        count = len(self.names)
        words = np.frombuffer(b"".join(self._sets), "<i8")
        return Nodes(
            specs=self.specs.copy(),
            total=self.total,
            sets=words.reshape(-1, (count + 63) // 64).copy(),
            candidates=np.zeros(count, CANDIDATE),
            runs=np.zeros(count, RUN),
            chosen=np.zeros(count, CANDIDATE),
            need=one(NEED),
        )


def _cpus_in(node: Node, unit: str) -> int:
    """Return the CPUs in one cpu, core or socket, or 1 if they do not divide the node evenly."""
    cpus = {"cpu": 1, "core": node.cpus_per_core, "socket": node.cpus // node.sockets}[unit]
    return cpus if cpus and node.cpus % cpus == 0 else 1
