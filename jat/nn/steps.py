"""A network is a list of steps. Training, layer-wise inference and explanation all walk that list."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from jat.graph.block import Block, SparseRows
from jat.kernels.dense import dropout
from jat.kernels.picked import PickedRows
from jat.nn.attention import JointAttention
from jat.runtime.keys import Key, subkey

# What passes from step to step: matrices with one row a node. The network's input is `Features`.
Rows = tuple[Any, ...]
Features = Tensor | SparseRows | PickedRows


@dataclass(frozen=True)
class Nodes:
    """Whose rows a step is given."""

    ids: Tensor  # [n]: their numbers in the whole graph.
    size: Tensor  # [n]: |N_i| there.
    key: Key = 0
    training: bool = False
    bfloat16: bool = False  # Whether a network that `fuses_bfloat16` is to store its rows in that type.

    def dropout(self, x: Any, rate: float, name: str) -> Any:
        return dropout(x, self.ids, rate * self.training, subkey(self.key, name))


@dataclass(frozen=True)
class Hop:
    """One block and its C. Successive steps over the same block get the same `Hop`."""

    block: Block
    c: Tensor | None
    key: Key = 0
    weights: dict[JointAttention, Tensor] = field(default_factory=dict)  # For steps that share an attention.


class BlockStep(ABC):
    """From the rows of a block's sources to those of its targets."""

    title: str  # Steps that share an attention share a title, and are explained once.
    attention: JointAttention
    widths: tuple[int, ...]  # Of the rows that it takes.
    of_targets_only: tuple[int, ...] = ()  # The matrices, by position, of which it reads only the targets' rows.
    floats_a_target: int  # What it holds while it works. Inference sizes its chunks by this and `widths`.

    @abstractmethod
    def __call__(self, rows: Rows, hop: Hop) -> Rows: ...

    @abstractmethod
    def node_scores(self, rows: Rows) -> Tensor:
        """What `attention.weigh` takes, [S, 2H]."""

    def for_inference(self, sparse: bool) -> list["Step"]:
        """The same function, with any work that is cheaper once a node than once a chunk as a step before it."""
        return [self]


NodeStep = Callable[[Rows, Nodes], Rows]
Step = NodeStep | BlockStep


@dataclass(frozen=True)
class Dropout:
    """The node step that inference leaves out."""

    rate: float
    name: str
    width: int | None = None  # Only so many of the first columns are dropped.

    def __call__(self, rows: Rows, nodes: Nodes) -> Rows:
        x, dropped = rows[0], nodes.dropout(rows[0], self.rate, self.name)
        if self.width is not None and dropped is not x:
            if isinstance(x, SparseRows):
                dropped.values = dropped.values.where(x.pattern.sources < self.width, x.values)
            else:
                dropped[:, self.width :] = x[:, self.width :]
        return dropped, *rows[1:]


def embedding(rows: Rows, nodes: Nodes) -> Rows:
    """The node step that marks the first of the rows as the nodes' embedding."""
    return rows


def walk(steps: Iterable[Step], rows: Rows, nodes: Nodes, hops: Iterable[Hop]) -> tuple[Rows, Tensor | None]:
    """(the last step's rows, the embedding if it is among the steps). Each block step takes the next hop."""
    remaining, marked = iter(hops), None
    for step in steps:
        if isinstance(step, BlockStep):
            hop = next(remaining)
            rows, count = step(rows, hop), hop.block.num_targets
            nodes = replace(nodes, ids=hop.block.node_ids[:count], size=hop.block.size[:count])
        else:
            rows = step(rows, nodes)
            marked = rows[0] if step is embedding else marked
    return rows, marked
