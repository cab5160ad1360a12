"""The default network's blocks on sampled batches, with no pyg-lib. The graph is generated: four noisy communities."""

import torch
from torch.nn.functional import cross_entropy, one_hot
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from jat import AddSelfExpression, JATBlock, NeighborLoader


class Model(torch.nn.Module):
    def __init__(self, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.first, self.last = torch.nn.Linear(features, width), torch.nn.Linear(width, classes)
        self.blocks = torch.nn.ModuleList(JATBlock(width, heads=4, edge_dim=6, dropout=0.2) for _ in range(2))

    def forward(self, graph: Data) -> torch.Tensor:
        h = self.first(graph.x)
        for block in self.blocks:
            h = block(h, graph.edge_index, graph.edge_channels, graph.loop_channels)
        return self.last(h)


torch.manual_seed(0)
y = torch.arange(4).repeat_interleave(500)
edge_index = stochastic_blockmodel_graph([500] * 4, 0.002 + 0.02 * torch.eye(4))
data = AddSelfExpression(channels=True)(Data(one_hot(y) + torch.randn(len(y), 4), edge_index, y=y))
is_train = torch.rand(len(y)) < 0.5

model = Model(4, 64, 4)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
loader = NeighborLoader(data, [10, 10], is_train, batch_size=128, shuffle=True)
for _ in range(5):
    for batch in loader:
        optimizer.zero_grad()
        cross_entropy(model(batch)[: batch.batch_size], batch.y[: batch.batch_size]).backward()
        optimizer.step()

for name, logits in (("The features alone", data.x), ("The blocks", model.eval()(data))):
    print(f"{name}: accuracy {(logits.argmax(1) == y)[~is_train].float().mean():.2f}")
