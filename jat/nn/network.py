"""What every network is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from jat.graph.block import Block
from jat.nn.attention import JointAttention
from jat.nn.steps import BlockStep, Features, Hop, Nodes, Step, walk
from jat.runtime.keys import Key


class Network(nn.Module, ABC):
    reads_in_place = False  # Whether its first block step takes `PickedRows`, with only dropout before it.
    fuses_bfloat16 = False  # Whether its steps on a CPU can keep their rows in bfloat16 without autocast.

    @abstractmethod
    def steps(self) -> list[Step]:
        """From (features,) to (logits,), with `embedding` among them."""

    @property
    def depth(self) -> int:
        return len(self.block_steps())

    def block_steps(self) -> list[BlockStep]:
        return [step for step in self.steps() if isinstance(step, BlockStep)]

    def attentions(self) -> list[JointAttention]:
        return [module for module in self.modules() if isinstance(module, JointAttention)]

    def hidden_matrices(self) -> dict[str, Tensor]:
        """By name: the linear maps other than the first and the last."""
        maps = [(name, module) for name, module in self.named_modules() if isinstance(module, nn.Linear)]
        return {f"{name}.weight": module.weight for name, module in maps[1:-1]}

    def run(
        self, x: Features, blocks: Sequence[Block], c: Sequence[Tensor | None], key: Key, bfloat16: bool = False
    ) -> Tensor:
        """Logits [T, classes] for the last block's targets, from the first block's sources."""
        hops = {block: Hop(block, values, key) for block, values in zip(blocks, c, strict=True)}
        sources = Nodes(blocks[0].node_ids, blocks[0].size, key, self.training, bfloat16)
        (logits,), _ = walk(self.steps(), (x,), sources, [hops[block] for block in blocks])
        return logits
