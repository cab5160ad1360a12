"""The paper's network in PyG's GATConv, on bipartite blocks so that no row is computed that is not needed."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, elu
from torch_geometric.nn import GATConv


class PeerGat(nn.Module):
    """Its parameters have the names of `JAT(attention="feature")`'s."""

    def __init__(self, widths: Sequence[int], heads: Sequence[int], rate: float, attention_rate: float) -> None:
        super().__init__()
        first = GATConv(widths[0], widths[1], heads[0], dropout=attention_rate)
        second = GATConv(widths[1] * heads[0], widths[2], heads[1], concat=False, dropout=attention_rate)
        self.convs, self.rate = nn.ModuleList([first, second]), rate

    def layer(self, number: int, x: Tensor, edges: Tensor, targets: int) -> Tensor:
        x = dropout(x, self.rate, self.training)
        out = self.convs[number](x if targets == len(x) else (x, x[:targets]), edges)
        return out if number else elu(out)

    def forward(self, x: Tensor, layers: Sequence[tuple[Tensor, int]]) -> Tensor:
        for number, (edges, targets) in enumerate(layers):
            x = self.layer(number, x, edges, targets)
        return x


def train_step(optimizer: torch.optim.Optimizer, logits: Tensor, labels: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(logits, labels.long())
    loss.backward()
    optimizer.step()
    return loss.detach()
