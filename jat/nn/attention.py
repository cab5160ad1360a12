"""The parameters of joint attention, and the weights that they give."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.kernels.backends import BACKENDS, select
from jat.kernels.dense import project
from jat.kernels.scores import Scores, at_least_float32
from jat.runtime.keys import Key

MODES = ("implicit", "explicit", "node-wise", "equal", "structure", "feature", "uniform")
MODES_WITHOUT_C = ("feature", "uniform")
CHANNEL_GAIN = 3.0  # The channels' weights start at zero; this lets them catch up with the features.


def glorot_(tensor: Tensor) -> None:
    bound = math.sqrt(6 / (tensor.shape[-2] + tensor.shape[-1]))
    nn.init.uniform_(tensor, -bound, bound)


def fresh_key() -> int:
    """A key for dropout from torch's global generator, so that `torch.manual_seed` governs it."""
    return int(torch.randint(2**31, (), device="cpu"))


def in_type_of(weight: Tensor, sums: Tensor) -> Tensor:
    """Aggregation sums in at least float32. The next layer needs its weights' type, unless autocast sees to that."""
    return sums if sums.dtype == weight.dtype or torch.is_autocast_enabled(sums.device.type) else sums.to(weight.dtype)


def linear(x: Tensor | SparseRows, weight: Tensor, backend: str) -> Tensor:
    """x W^T. A sparse product is an aggregation of W's columns."""
    if isinstance(x, Tensor):
        return nn.functional.linear(x, weight) if backend == "reference" else project(x, weight)
    return select(backend, weight).aggregate(x.pattern, x.values[:, None], weight.T[:, None]).flatten(1)


class JointAttention(nn.Module):
    """Registers only the parameters that its mode uses, which DDP requires. `JATConv` documents them."""

    att_src: nn.Parameter | None
    att_dst: nn.Parameter | None
    gate: nn.Parameter | None
    node_gate: nn.Parameter | None
    epsilon_logit: nn.Parameter | None
    gate_of_node: Tensor | None  # Where several nodes of the graph share a node gate: each one's index in it.

    def __init__(
        self,
        channels: int,
        heads: int,
        attention: str,
        epsilon: float | str,
        dropout: float,
        backend: str,
        num_nodes: int | None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if attention not in MODES:
            raise ValueError(f"attention must be one of {', '.join(MODES)}, not {attention!r}")
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        if epsilon != "learned" and (isinstance(epsilon, str) or not 0 <= epsilon < math.inf):
            raise ValueError(f"epsilon must be a number from 0 up, or 'learned', not {epsilon!r}")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        if channels < 1 or heads < 1:
            raise ValueError(f"a layer needs at least one head and one channel, not {heads} and {channels}")
        if attention == "node-wise" and num_nodes is None:
            raise ValueError("attention='node-wise' has a parameter for each node: pass num_nodes")
        self.heads, self.attention, self.epsilon = heads, attention, epsilon
        self.dropout, self.backend = dropout, backend

        reads_features = attention not in ("structure", "uniform")
        for name, used, shape in [
            ("att_src", reads_features, (1, heads, channels)),
            ("att_dst", reads_features, (1, heads, channels)),
            ("gate", attention in ("implicit", "node-wise"), (2,)),
            ("node_gate", attention == "node-wise", (num_nodes or 0,)),
            ("epsilon_logit", epsilon == "learned", (1,)),
        ]:
            self.register_parameter(name, nn.Parameter(torch.empty(shape)) if used else None)
        self.register_buffer("gate_of_node", None, persistent=False)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            if name.startswith("att_"):
                glorot_(parameter)
            else:
                nn.init.zeros_(parameter)

    @property
    def needs_c(self) -> bool:
        return self.attention not in MODES_WITHOUT_C

    def feature_share(self) -> Tensor | None:
        """r_f of Eq. 6, before any node's own offset; None for the modes that do not mix."""
        if self.gate is not None:
            return self.gate.softmax(0)[0]
        return self.att_src.new_full((), 0.5) if self.attention == "equal" and self.att_src is not None else None

    def score(self, values: Tensor) -> Tensor:
        """[S, 2H]: a_src . v for each head, then a_dst . v, from projected `values` [S, H * O]."""
        if self.att_src is None or self.att_dst is None:
            return values.new_zeros(values.shape[0], 2 * self.heads)
        return nn.functional.linear(values, self.score_vectors())

    def score_vectors(self) -> Tensor:
        """[2H, H * O]. One thin product by these is much cheaper than two broadcast multiplications and their sums."""
        assert self.att_src is not None and self.att_dst is not None
        own_head = torch.eye(self.heads, dtype=self.att_src.dtype, device=self.att_src.device)[:, :, None]
        return (own_head * torch.stack([self.att_src, self.att_dst])).flatten(0, 1).flatten(1)

    def structural_scores(self, c: Tensor) -> Tensor:
        """`Scores.c`, from a block's c."""
        return c

    def scores(self, block: Block, node_scores: Tensor, c: Tensor | None) -> Scores:
        return self.scores_of(block.node_ids[: block.num_targets], block.size[: block.num_targets], node_scores, c)

    def scores_of(self, nodes: Tensor, size: Tensor, node_scores: Tensor, c: Tensor | None) -> Scores:
        """For the targets that have these numbers in the whole graph, and these |N_i| there."""
        node_scores = at_least_float32(node_scores)
        mix, bonus = self.feature_share(), None
        if self.node_gate is not None and self.gate is not None:
            if self.gate_of_node is not None:
                nodes = self.gate_of_node[nodes.clamp(0, len(self.gate_of_node) - 1)]
            seen = (nodes >= 0) & (nodes < len(self.node_gate))
            mix = torch.sigmoid(self.gate[0] - self.gate[1] + self.node_gate[nodes * seen] * seen)
        if self.epsilon_logit is not None:
            bonus = torch.sigmoid(self.epsilon_logit) / size
        elif self.epsilon:
            bonus = float(self.epsilon) / size.to(node_scores.dtype)
        return Scores(
            nodes=node_scores,
            c=self.structural_scores(c) if self.needs_c and c is not None else None,
            mix=None if mix is None else at_least_float32(mix).expand(nodes.shape[0]),
            bonus=bonus,
        )

    def weigh(self, block: Block, node_scores: Tensor, c: Tensor | None, key: Key) -> Tensor:
        """The attention weights [E, H], from `score`'s result for the block's sources."""
        scores = self.scores(block, node_scores, c)
        return select(self.backend, scores.nodes).weigh(block, scores, self.dropout * self.training, key)


class ChannelAttention(JointAttention):
    """Explicit attention whose c is [E, `edge_channels`]: head h adds 3 w_h . c_ij to its logit."""

    channel_weights: nn.Parameter

    def __init__(
        self, channels: int, heads: int, edge_channels: int, epsilon: float | str, dropout: float, backend: str
    ) -> None:
        super().__init__(channels, heads, "explicit" if edge_channels else "feature", epsilon, dropout, backend, None)
        weights = nn.Parameter(torch.empty(heads, edge_channels)) if edge_channels else None
        self.register_parameter("channel_weights", weights)

    def structural_scores(self, c: Tensor) -> Tensor:
        return c.to(self.channel_weights.dtype) @ (CHANNEL_GAIN * self.channel_weights).T
