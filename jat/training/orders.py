"""All that differs from one recorded step to the next, sent to the device in one copy."""

import numpy as np
import torch
from torch import Tensor

from jat.runtime.keys import KeyTable
from jat.training.batches import Step
from jat.training.objective import Objective

_KEYS_A_HOP = 16


class Orders:
    """Each attribute is a part of one buffer on the device, and `send` overwrites them all.

    The arrays are those of `Seeds`, with room for the largest step.
    """

    def __init__(self, objective: Objective, steps: list[Step]) -> None:
        self.objective, batches = objective, objective.batches
        labelled = max(len(batches.share(step.labelled)) for step in steps)
        consistent = max(len(batches.share(step.consistent)) for step in steps)
        fields = [
            ("nodes", np.int64, (max(labelled + consistent, 1),)),
            ("count", np.int64, (1,)),
            ("labelled", np.int64, (labelled,)),
            ("consistent", np.int64, (consistent,)),
            ("hidden", np.int64, (max(len(step.labelled) for step in steps) + 1,)),
            ("keys", np.int64, (_KEYS_A_HOP * (len(batches.hyper.fanouts) + 1),)),
            ("labels", batches.labels.dtype, (labelled, *batches.labels.shape[1:])),
            ("factors", np.float32, (2,)),
        ]
        layout = np.dtype(fields, align=True)
        # A row for each step, since the host runs ahead of the copies.
        self._outbox = torch.zeros(len(steps), layout.itemsize, dtype=torch.uint8).pin_memory()
        self._rows = self._outbox.numpy().view(layout)[:, 0]
        self._inbox = torch.zeros_like(self._outbox[0], device=batches.device)

        def received(name: str) -> Tensor:
            sent, start = self._rows[name][0], layout.fields[name][1]  # type: ignore[index]
            return self._inbox[start : start + sent.nbytes].view(torch.tensor(sent).dtype).view(sent.shape)

        self.nodes, self.count, self.hidden = received("nodes"), received("count")[0], received("hidden")
        self.labelled, self.labels, self.consistent = received("labelled"), received("labels"), received("consistent")
        self.keys, self.factors = KeyTable(received("keys")), received("factors")

    def send(self, number: int, step: Step, epoch: int) -> None:
        """Does not wait, so a `number` may be used again only once the device has caught up."""
        seeds, row = self.objective.batches.seeds(step), self._rows[number]
        row["count"], row["factors"] = len(seeds.nodes), self.objective.factors(step, epoch)
        row["hidden"] = seeds.hidden[-1]
        for name, values in (*seeds._asdict().items(), ("keys", self.keys.worked_out(step.key))):
            row[name][: len(values)] = values
        self._inbox.copy_(self._outbox[number], non_blocking=True)
