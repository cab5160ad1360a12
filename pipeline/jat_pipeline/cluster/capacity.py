"""What a cluster could supply if it grew as far as it may."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from jat_pipeline.cluster.ray_internals import autoscaler_flags

RESERVED = "jat/reserved"  # A node label.
FOR_GPU_WORK = "gpu"  # Its value.


@dataclass(frozen=True)
class NodeKind:
    cpus: float
    gpus: float
    count: float
    is_reserved: bool = False  # By its label, for work that needs a GPU.
    is_head: bool = False  # Of a kind that has no workers.


UNKNOWN = NodeKind(math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Capacity:
    now: list[NodeKind]
    grown: list[NodeKind] | None = None  # None for a cluster of fixed size.

    @property
    def kinds(self) -> list[NodeKind]:
        return self.now if self.grown is None else self.grown

    @property
    def has_gpus(self) -> bool:
        return any(0 < kind.gpus < math.inf for kind in (*self.now, *self.kinds))

    def holds(self, cpus: int, gpus: int) -> float:
        """Returns how many workers of this size fit at once."""
        return max(sum(_fitting(kind, cpus, gpus) * kind.count for kind in kinds) for kinds in (self.now, self.kinds))

    def fair_cpus(self, workers: int, gpus: int) -> int:
        """Returns the most cores that each of `workers` can have, on nodes whose size is known."""
        kinds = self.kinds if gpus or not self._can_add_cpu_nodes(1) else [k for k in self.kinds if not k.gpus]
        known = Capacity([kind for kind in kinds if kind.cpus < math.inf] or self.now)
        largest = int(max((kind.cpus / (kind.gpus if gpus and kind.gpus else 1) for kind in known.now), default=1))
        return next((cpus for cpus in range(min(largest, 32), 1, -1) if known.holds(cpus, gpus) >= workers), 1)

    def most_cpu_tasks(self, cpus: int) -> float:
        """An autoscaler prefers CPU nodes, but rents GPU nodes for any tasks that still wait once it has them all."""
        if UNKNOWN in self.kinds or not self._can_add_cpu_nodes(cpus):
            return math.inf
        paid_for = [kind for kind in self.now if kind.gpus and not kind.is_reserved]
        return Capacity([*(kind for kind in self.kinds if not kind.gpus), *paid_for]).holds(cpus, 0)

    def cpu_selector(self, cpus: int, is_sized_for_gpu_nodes: bool = False) -> dict[str, str]:
        """Keeps CPU tasks from renting reserved nodes even while others fill the CPU nodes, or none are to be had."""
        if UNKNOWN in self.kinds and is_sized_for_gpu_nodes:  # The CPU nodes may all be too small for such a task.
            has_other_room = any(kind.cpus >= cpus and not kind.is_reserved for kind in self.now)
        else:
            has_other_room = UNKNOWN in self.kinds or self._can_add_cpu_nodes(cpus)
        return {RESERVED: f"!{FOR_GPU_WORK}"} if has_other_room else {}

    def _can_add_cpu_nodes(self, cpus: int) -> bool:
        workers = [kind for kind in self.grown or () if not kind.is_head]
        return any(kind.cpus >= cpus and not kind.gpus and not kind.is_reserved for kind in workers)

    def describe(self) -> str:
        cpus, gpus = (sum(getattr(kind, name) * kind.count for kind in self.kinds) for name in ("cpus", "gpus"))
        return f"{'has' if self.grown is None else 'can grow to'} {cpus:g} CPUs and {gpus:g} GPUs"


def _fitting(kind: NodeKind, cpus: int, gpus: int) -> float:
    share = min(kind.cpus / cpus, kind.gpus / gpus if gpus else math.inf)
    return share if share == math.inf else math.floor(share)


def is_reserved(labels: Mapping[str, str] | None) -> bool:
    return (labels or {}).get(RESERVED) == FOR_GPU_WORK


def from_config(config: Mapping[str, Any]) -> list[NodeKind]:
    """Reads the limits in a cluster launcher's configuration."""
    kinds = []
    for name, kind in config.get("available_node_types", {}).items():
        is_head = name == config.get("head_node_type")
        workers = min(kind.get("max_workers", 0 if is_head else math.inf), config.get("max_workers", math.inf))
        count = workers + is_head
        resources = kind.get("resources") or {}
        if "CPU" in resources and count:
            gpus = resources.get("GPU", 0)
            reserved = is_reserved(kind.get("labels"))
            kinds.append(NodeKind(resources["CPU"], gpus, count, reserved, is_head=not workers))
        elif workers:
            kinds.append(UNKNOWN)
    return kinds


def autoscaler_limits(gcs_port: str) -> list[NodeKind] | None:
    """Run on the head, where it reads the file that the autoscaler was started with."""
    if (flags := autoscaler_flags(gcs_port)) is None:
        # KubeRay's autoscaler runs in another container, in place of the head's own.
        return [UNKNOWN] if "KUBERNETES_SERVICE_HOST" in os.environ else None
    if "--autoscaling-config" not in flags:
        return None
    try:
        return from_config(yaml.safe_load(Path(flags["--autoscaling-config"]).expanduser().read_text())) or None
    except (OSError, yaml.YAMLError):
        return [UNKNOWN]
