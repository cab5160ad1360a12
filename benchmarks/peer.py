"""The paper's network in PyG's GATConv, on bipartite blocks so that no row is computed that is not needed."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, elu
from torch_geometric.nn import GATConv

Layer = tuple[Tensor, int]  # Edges [2, E] with their self-loops, and the number of targets.


def with_self_loops(edges: Tensor, targets: int) -> Layer:
    """Cheaper than GATConv's own, which first looks for loops to remove and so breaks a compiled graph."""
    return torch.cat([edges, torch.arange(targets).expand(2, targets)], 1), targets


class PeerGat(nn.Module):
    """Its parameters have the names of `JAT(attention="feature")`'s."""

    def __init__(self, widths: Sequence[int], heads: Sequence[int], rate: float, attention_rate: float) -> None:
        super().__init__()
        first = GATConv(widths[0], widths[1], heads[0], dropout=attention_rate, add_self_loops=False)
        second = GATConv(widths[1] * heads[0], widths[2], heads[1], False, dropout=attention_rate, add_self_loops=False)
        self.convs, self.rate = nn.ModuleList([first, second]), rate

    def layer(self, number: int, x: Tensor, edges: Tensor, targets: int) -> Tensor:
        x = dropout(x, self.rate, self.training)
        out = self.convs[number]((x, x[:targets]), edges)
        return out if number else elu(out)

    def forward(self, x: Tensor, layers: Sequence[Layer]) -> Tensor:
        for number, (edges, targets) in enumerate(layers):
            x = self.layer(number, x, edges, targets)
        return x


def train_step(optimizer: torch.optim.Optimizer, logits: Tensor, labels: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(logits, labels.long())
    loss.backward()
    optimizer.step()
    return loss.detach()
