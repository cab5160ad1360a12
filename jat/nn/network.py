"""What training, layer-wise inference and explanation need of a network."""

from collections.abc import Sequence

from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.nn.attention import JointAttention


class Network(nn.Module):
    """Passes messages `depth` times. Between two passes, inference keeps one row of floats a node."""

    depth: int
    embedding_layer: int  # The pass whose `advance` gives the embedding.

    def run(self, x: Tensor | SparseRows, blocks: Sequence[Block], c: Sequence[Tensor | None], key: int) -> Tensor:
        """Logits [T, classes] for the last block's targets, from the first block's sources."""
        raise NotImplementedError

    def must_encode(self, sparse: bool) -> bool:
        """False when `advance(0, ...)` takes the features as they are."""
        raise NotImplementedError

    def encode(self, x: Tensor | SparseRows) -> Tensor:
        raise NotImplementedError

    def advance(self, layer: int, rows: Tensor, block: Block, c: Tensor | None, encoded: bool) -> tuple[Tensor, Tensor]:
        """(the targets' next rows, their embedding). The last layer's rows are the logits."""
        raise NotImplementedError

    def attention_inputs(self, layer: int, rows: Tensor, encoded: bool) -> tuple[JointAttention, Tensor]:
        """The layer's attention, and its `score` of the rows that `advance` takes."""
        raise NotImplementedError

    def widths(self, layer: int, encoded: bool) -> tuple[int, int]:
        """The floats that `advance` holds for (each source, each target)."""
        raise NotImplementedError

    def attentions(self) -> list[JointAttention]:
        return [module for module in self.modules() if isinstance(module, JointAttention)]
