"""An epoch's steps. They depend on the seed and the epoch; the number of workers only shares them out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, SparseRows, move
from jat.runtime.draws import derive, draw_tensor, threshold
from jat.sampling.sampler import ALL
from jat.tasks.task import Task
from jat.training.hyperparameters import Hyperparameters
from jat.training.loader import GraphLoader, prefetched
from jat.training.ranks import Ranks


@dataclass(frozen=True)
class Step:
    """Nodes over all workers: those in the loss, those held consistent, and the rows of C to fit."""

    key: int
    labelled: np.ndarray
    consistent: np.ndarray
    structure_rows: np.ndarray


@dataclass
class Batch:
    """One worker's share of a step, on its device."""

    x: Tensor | SparseRows
    blocks: list[Block]
    c: list[Tensor | None]
    labelled: Tensor  # Rows of the logits.
    labels: Tensor
    consistent: Tensor


class Batches:
    def __init__(
        self,
        loader: GraphLoader,
        task: Task,
        labels: np.ndarray,
        train: np.ndarray,
        visible: np.ndarray,
        plan: Hyperparameters,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.loader, self.task, self.labels, self.train, self.visible = loader, task, labels, train, visible
        self.plan, self.device, self.ranks = plan, device, ranks
        self.num_steps = 1 if plan.batch_size == ALL else -(-len(train) // plan.batch_size)
        if loader.inputs.takes_labels:
            # A step hides its own labels, so a single step would leave none to read.
            self.num_steps = min(max(self.num_steps, 2), len(train))
        self._never_changes = self.num_steps == 1 and set(plan.fanouts) == {ALL} and not loader.inputs.takes_labels
        self._kept: Batch | None = None

    def steps(self, epoch: int) -> list[Step]:
        count, none = self.num_steps, self.train[:0]
        labelled, others = [self.train], [self.visible]
        if count > 1:
            shuffle = np.random.default_rng(derive(self.plan.seed, epoch, "order")).permutation
            labelled = np.array_split(shuffle(self.train), count)
            used = self.plan.consistency or self.plan.structure_weight
            others = np.array_split(shuffle(self.visible) if used else none, count)
        most = None if count == 1 or self.plan.batch_size == ALL else self.plan.batch_size
        return [
            Step(
                key=derive(self.plan.seed, epoch, number),
                labelled=np.sort(labelled[number]),
                consistent=np.sort(others[number][:most]) if self.plan.consistency else none,
                structure_rows=others[number],
            )
            for number in range(count)
        ]

    def epoch(self, epoch: int) -> Iterator[tuple[Step, Batch]]:
        steps = self.steps(epoch)
        if self._never_changes:
            self._kept = self._kept or self.prepare(steps[0])
            return iter([(steps[0], self._kept)])
        copies = self.loader.data_device != self.device
        batches = prefetched(self.prepare, steps, self.device) if copies else map(self.prepare, steps)
        return zip(steps, batches, strict=True)

    def share(self, nodes: np.ndarray) -> np.ndarray:
        return nodes[self.ranks.rank :: self.ranks.count]

    def prepare(self, step: Step) -> Batch:
        labelled, consistent = self.share(step.labelled), self.share(step.consistent)
        seeds = np.union1d(labelled, consistent)
        blocks = self.loader.sampler.sample(self.loader.tensor(seeds), self.plan.fanouts, step.key)
        nodes = blocks[0].node_ids
        x = self.loader.inputs.take(nodes, self._shown(nodes, step) if self.loader.inputs.takes_labels else None)
        moved = {block: block.to(self.device) for block in dict.fromkeys(blocks)}
        c = {block: self.loader.c(block) for block in moved}
        c = {block: None if values is None else move(values, self.device) for block, values in c.items()}
        arrays = np.searchsorted(seeds, labelled), self.labels[labelled], np.searchsorted(seeds, consistent)
        return Batch(
            move(x, self.device) if isinstance(x, Tensor) else x.to(self.device),
            [moved[block] for block in blocks],
            [c[block] for block in blocks],
            *(move(torch.from_numpy(array), self.device) for array in arrays),
        )

    def _shown(self, nodes: Tensor, step: Step) -> Tensor:
        """Hides the labels of the whole step, on every worker, and a random share of the rest."""
        hidden = torch.zeros(self.loader.graph.num_nodes, dtype=torch.bool, device=nodes.device)
        hidden.index_fill_(0, self.loader.tensor(step.labelled), True)
        kept = draw_tensor(derive(step.key, "labels"), nodes) >= threshold(self.plan.label_dropout)
        return (kept & ~hidden[nodes]).float()
