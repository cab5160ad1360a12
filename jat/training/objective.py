"""One step's loss, as a module that holds all that is trained."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from jat.nn.learned_structure import LearnedStructure
from jat.nn.network import Network
from jat.runtime.keys import Key, subkey
from jat.tasks.task import Task
from jat.training.batches import Batch, Batches, Step

TEMPERATURE = 0.1


class Objective(nn.Module):
    """Each worker's terms are sums over its share, divided by counts over all workers.

    Their total is therefore the same loss for any number of workers, even when a share is empty.
    """

    class_weights: Tensor | None

    def __init__(self, network: Network, structure: LearnedStructure | None, task: Task, batches: Batches) -> None:
        super().__init__()
        self.network, self.structure, self.task, self.batches = network, structure, task, batches
        weights = task.class_weights
        self.register_buffer("class_weights", None if weights is None else torch.tensor(weights), persistent=False)

    def forward(self, step: Step, batch: Batch, epoch: int) -> tuple[Tensor, Tensor]:
        """(this worker's part of the whole loss, its part of the cross-entropy alone)."""
        batches = self.batches
        if self.structure is None:
            return self.network_loss(batch, step.key, *self.factors(step, epoch))
        learned = {block: self.structure(block) for block in dict.fromkeys(batch.blocks)}
        batch = replace(batch, c=[learned[block] for block in batch.blocks])
        loss, supervised = self.network_loss(batch, step.key, *self.factors(step, epoch))
        fit = self.structure.loss(batches.share(step.structure_rows), batches.num_steps, batches.ranks.count)
        return loss + batches.hyper.structure_weight * fit, supervised

    def factors(self, step: Step, epoch: int) -> tuple[float, float]:
        """(what the summed cross-entropy is divided by, what the consistency term is multiplied by)"""
        hyper = self.batches.hyper
        ramp = min(1.0, epoch / max(hyper.consistency_ramp, 1))
        return self.task.total_weight(self.batches.labels[step.labelled]) or 1.0, ramp * hyper.consistency

    def network_loss(
        self, batch: Batch, key: Key, weight: float | Tensor, consistency: float | Tensor
    ) -> tuple[Tensor, Tensor]:
        """`forward` without the loss of a learned C. It reads nothing from the host that changes between steps."""
        hyper = self.batches.hyper
        is_fused = self.batches.in_bfloat16
        with torch.autocast(self.batches.device.type, torch.bfloat16, enabled=hyper.bf16 and not is_fused):
            passes = [
                self.network.run(batch.x, batch.blocks, batch.c, subkey(key, number), is_fused).float()
                for number in range(2 if hyper.consistency else 1)
            ]
        labelled = [z.index_select(0, batch.labelled) for z in passes]
        losses = [self.task.summed_loss(z, batch.labels, self.class_weights) for z in labelled]
        loss = supervised = (torch.stack(losses).mean() if hyper.consistency else losses[0]) / weight
        if hyper.consistency:
            loss = loss + consistency * self._consistency([z.index_select(0, batch.consistent) for z in passes])
        return loss, supervised.detach()

    def _consistency(self, passes: list[Tensor]) -> Tensor:
        """Cross-entropy towards the passes' sharpened mean, averaged over the nodes where that is confident."""
        # Classes first: torch's softmax is several times faster along a long inner axis.
        logs = torch.stack([z.T for z in passes]).log_softmax(1)
        with torch.no_grad():
            mean = logs.exp().mean(0)
            confident = (mean.amax(0) > self.batches.hyper.consistency_threshold).float()
            goal = (mean.clamp(min=1e-3).log() / TEMPERATURE).softmax(0) * confident
            count = self.batches.ranks.sum_(confident.sum())
        return -(goal * logs.mean(0)).sum() / count.clamp(min=1)
