"""An epoch's steps. They depend on the seed and the epoch; the number of workers only shares them out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, SparseRows, move, move_rows
from jat.runtime.draws import derive, draw_tensor, threshold
from jat.sampling.sampler import ALL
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
        labels: np.ndarray,
        train: np.ndarray,
        visible: np.ndarray,
        hyper: Hyperparameters,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.loader, self.labels, self.train, self.visible = loader, labels, train, visible
        self.hyper, self.device, self.ranks = hyper, device, ranks
        self.num_steps = 1 if hyper.batch_size == ALL else math.ceil(len(train) / hyper.batch_size)
        if loader.inputs.takes_labels:
            # A step hides its own labels, so a single step would leave none to read.
            self.num_steps = min(max(self.num_steps, 2), len(train))
        self._never_changes = self.num_steps == 1 and set(hyper.fanouts) == {ALL} and not loader.inputs.takes_labels
        self._kept: Batch | None = None

    def steps(self, epoch: int) -> list[Step]:
        count, none = self.num_steps, self.train[:0]
        labelled, others = [self.train], [self.visible]
        if count > 1:
            shuffle = np.random.default_rng(derive(self.hyper.seed, epoch, "order")).permutation
            labelled = np.array_split(shuffle(self.train), count)
            used = self.hyper.consistency or self.hyper.structure_weight
            others = np.array_split(shuffle(self.visible) if used else none, count)
        most = None if count == 1 or self.hyper.batch_size == ALL else self.hyper.batch_size
        return [
            Step(
                key=derive(self.hyper.seed, epoch, number),
                labelled=np.sort(labelled[number]),
                consistent=np.sort(others[number][:most]) if self.hyper.consistency else none,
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
        blocks = self.loader.sampler.sample(self.loader.tensor(seeds), self.hyper.fanouts, step.key)
        nodes = blocks[0].node_ids
        x = self.loader.inputs.take(nodes, self._shown(nodes, step) if self.loader.inputs.takes_labels else None)
        moved = {block: block.to(self.device) for block in dict.fromkeys(blocks)}
        c = {block: self.loader.c(block, self.device) for block in moved}

        def on_device(array: np.ndarray) -> Tensor:
            return move(torch.from_numpy(array), self.device)

        return Batch(
            x=move_rows(x, self.device),
            blocks=[moved[block] for block in blocks],
            c=[c[block] for block in blocks],
            labelled=on_device(np.searchsorted(seeds, labelled)),
            labels=on_device(self.labels[labelled]),
            consistent=on_device(np.searchsorted(seeds, consistent)),
        )

    def _shown(self, nodes: Tensor, step: Step) -> Tensor:
        """Hides the labels of the whole step, on every worker, and a random share of the rest."""
        # The last entry is above every node, so that each search ends inside the list.
        in_loss = self.loader.tensor(np.append(step.labelled, self.loader.graph.num_nodes))
        hidden = in_loss[torch.searchsorted(in_loss, nodes)] == nodes
        kept = draw_tensor(derive(step.key, "labels"), nodes) >= threshold(self.hyper.label_dropout)
        return (kept & ~hidden).float()
