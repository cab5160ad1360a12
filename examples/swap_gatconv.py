"""One model with GATConv and with JATConv, on Zachary's karate club: four labelled members, thirty to classify."""

import torch
from torch.nn.functional import cross_entropy, elu
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GATConv

from jat import AddSelfExpression, JATConv


class Model(torch.nn.Module):
    def __init__(self, conv: type[GATConv | JATConv], features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = conv(features, 8, heads=4), conv(32, classes)

    def forward(self, x: torch.Tensor, *edges: torch.Tensor) -> torch.Tensor:
        return self.second(elu(self.first(x, *edges)), *edges)


dataset = KarateClub(transform=AddSelfExpression())
data = dataset[0]
for conv, edges in ((GATConv, [data.edge_index]), (JATConv, [data.edge_index, data.c])):
    torch.manual_seed(0)
    model = Model(conv, dataset.num_features, dataset.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(100):
        optimizer.zero_grad()
        cross_entropy(model(data.x, *edges)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
    right = model(data.x, *edges).argmax(1) == data.y
    print(f"{conv.__name__}: accuracy {right[~data.train_mask].float().mean():.2f}")
