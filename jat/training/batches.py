"""An epoch's steps. They depend on the seed and the epoch; the number of workers only shares them out."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, SparseRows, move, move_rows
from jat.kernels.dense import survives
from jat.nn.network import Network
from jat.nn.steps import Features
from jat.runtime.draws import derive
from jat.runtime.keys import Key, subkey
from jat.runtime.room import Room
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


class Seeds(NamedTuple):
    """One worker's share of a step."""

    nodes: np.ndarray  # Ascending.
    labelled: np.ndarray  # Places in `nodes`.
    labels: np.ndarray
    consistent: np.ndarray
    hidden: np.ndarray  # The labelled nodes of all workers, then a number above every node.


@dataclass
class Batch:
    """One worker's share of a step, on its device."""

    x: Features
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
        network: Network,
    ) -> None:
        self.loader, self.labels, self.train, self.visible = loader, labels, train, visible
        self.hyper, self.device, self.ranks = hyper, device, ranks
        self.in_place = network.reads_in_place and device.type == "cpu"
        self.in_bfloat16 = hyper.bf16 and network.fuses_bfloat16 and device.type == "cpu"
        self.num_steps = 1 if hyper.batch_size == ALL else math.ceil(len(train) / hyper.batch_size)
        if loader.inputs.takes_labels:
            # A step hides its own labels, so a single step would leave none to read.
            self.num_steps = min(max(self.num_steps, 2), len(train))
        self.never_changes = self.num_steps == 1 and set(hyper.fanouts) == {ALL} and not loader.inputs.takes_labels

    @cached_property
    def only_batch(self) -> Batch:
        """If it `never_changes`."""
        return self.prepare(self.steps(1)[0])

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
        if self.never_changes:
            return iter([(steps[0], self.only_batch)])
        copies = self.loader.data_device != self.device
        batches = prefetched(self.prepare, steps, self.device) if copies else self._unmoved(steps)
        return zip(steps, batches, strict=True)

    def _unmoved(self, steps: list[Step]) -> Iterator[Batch]:
        """Once memory proves short, the next step's features are read from disk while this one computes."""
        inputs, ahead = self.loader.inputs, None
        with ThreadPoolExecutor(1) as thread:
            for step, following in zip(steps, [*steps[1:], None], strict=True):
                batch, ahead = self._gather(step, *ahead) if ahead else self.prepare(step), None
                if following is None or not inputs.pager.is_short:
                    yield batch
                    continue
                _, blocks = ahead = self._sample(following)
                announcing = thread.submit(inputs.announce, blocks[0].node_ids)
                yield batch
                announcing.result()

    def share(self, nodes: np.ndarray) -> np.ndarray:
        """This worker's, ascending. Dealt out by degree, since each step waits for the worker with most to do."""
        if self.ranks.count == 1:
            return nodes
        indptr = self.loader.graph.indptr
        by_degree = nodes[np.argsort(indptr[nodes + 1] - indptr[nodes], kind="stable")]
        return np.sort(by_degree[self.ranks.rank :: self.ranks.count])

    def seeds(self, step: Step) -> Seeds:
        labelled, consistent = self.share(step.labelled), self.share(step.consistent)
        nodes = np.union1d(labelled, consistent) if len(consistent) else labelled
        hidden = np.append(step.labelled, self.loader.graph.num_nodes)
        places = [np.searchsorted(nodes, some) for some in (labelled, consistent)]
        return Seeds(nodes, places[0], self.labels[labelled], places[1], hidden)

    def prepare(self, step: Step) -> Batch:
        seeds, blocks = self._sample(step)
        self.loader.inputs.announce(blocks[0].node_ids)
        return self._gather(step, seeds, blocks)

    def _sample(self, step: Step) -> tuple[Seeds, list[Block]]:
        seeds = self.seeds(step)
        return seeds, self.loader.sampler.sample(self.loader.tensor(seeds.nodes), self.hyper.fanouts, step.key)

    def _gather(self, step: Step, seeds: Seeds, blocks: list[Block]) -> Batch:
        loader = self.loader
        nodes, hidden = blocks[0].node_ids, loader.tensor(seeds.hidden)
        x: Features
        if self.in_place:
            x = loader.inputs.pick(nodes, self._shown(nodes, hidden, step.key))
        else:
            x = move_rows(self.inputs(nodes, hidden, step.key), self.device)
        moved = {block: block.to(self.device) for block in dict.fromkeys(blocks)}
        c = {block: loader.c(block, self.device) for block in moved}
        return Batch(
            x,
            [moved[block] for block in blocks],
            [c[block] for block in blocks],
            *(move(torch.from_numpy(array), self.device) for array in (seeds.labelled, seeds.labels, seeds.consistent)),
        )

    def inputs(self, nodes: Tensor, hidden: Tensor, key: Key, room: Room | None = None) -> Tensor | SparseRows:
        """The nodes' rows, without the labels of `Seeds.hidden` or of a random share of the others."""
        dtype = torch.bfloat16 if self.in_bfloat16 else torch.float32
        return self.loader.inputs.take(nodes, self._shown(nodes, hidden, key), room, dtype)

    def _shown(self, nodes: Tensor, hidden: Tensor, key: Key) -> Tensor | None:
        if not self.loader.inputs.takes_labels:
            return None
        if nodes.is_cpu and self.ranks.count == 1 and not self.hyper.consistency:
            shown = torch.arange(len(nodes)) >= len(hidden) - 1  # A sample lists its seeds first.
        else:
            shown = hidden[torch.searchsorted(hidden, nodes)] != nodes
        if self.hyper.label_dropout:
            shown &= survives(nodes, self.hyper.label_dropout, subkey(key, "labels"))
        return shown.float()
