"""The inputs of `weigh`, which every back end reads alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

NEGATIVE_SLOPE = 0.2


def at_least_float32(x: Tensor) -> Tensor:
    """For whatever is summed over edges, forward or backward: a sum of ones stops growing at 256 in bfloat16."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


@dataclass(frozen=True)
class Scores:
    """With e_ij = LeakyReLU(source_j + target_i + edges_ij), and softmaxes over each row of a block:

    without `mix`:  alpha = softmax(e + c)                                     (Eqs. 4, 5 and 8)
    with `mix`:     alpha = mix * softmax(e) + (1 - mix) * softmax(c)          (Eqs. 7 and 39)

    Each softmax adds the block's `boost` to all but the self-loop. Dropout follows, and then
    `bonus` is added to the self-loop (Eq. 10).
    """

    nodes: Tensor  # [S, 2H]: each source's `source` scores, then its `target` scores.
    c: Tensor | None  # [E]; without `mix`, it may be [E, H].
    mix: Tensor | None  # [T]
    bonus: Tensor | None  # [T]
    edges: Tensor | None = None  # [E, H]
    slope: float = NEGATIVE_SLOPE

    @staticmethod
    def of(tensors: Sequence[Any], slope: float) -> "Scores":
        nodes, c, mix, bonus, edges = tensors
        return Scores(nodes, c, mix, bonus, edges, slope)

    @property
    def tensors(self) -> tuple[Tensor | None, ...]:
        return self.nodes, self.c, self.mix, self.bonus, self.edges

    @property
    def heads(self) -> int:
        return self.nodes.shape[1] // 2

    @property
    def source(self) -> Tensor:
        return self.nodes[:, : self.heads]

    @property
    def target(self) -> Tensor:
        return self.nodes[:, self.heads :]

    @property
    def c_by_head(self) -> bool:
        return self.c is not None and self.c.ndim == 2
