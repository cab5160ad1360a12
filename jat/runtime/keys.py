"""Keys that a recorded step reads from the device, since any number passed to it would be frozen."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jat.runtime.draws import derive

Path = tuple[tuple[int | str, ...], ...]  # What was passed to `subkey`, each time since the step's own key.


class KeyTable:
    """Gives each key that a step asks for a place in `values`, which the host fills before each replay."""

    def __init__(self, values: Tensor) -> None:
        self.values, self.places = values, dict[Path, int]()

    def worked_out(self, step_key: int) -> list[int]:
        """What `values` must start with for the step that has this key."""
        keys = []
        for path in self.places:
            key = step_key
            for parts in path:
                key = derive(key, *parts)
            keys.append(key)
        return keys


@dataclass(frozen=True)
class LateKey:
    table: KeyTable
    path: Path = ()

    @property
    def value(self) -> Tensor:
        return self.table.values[self.table.places.setdefault(self.path, len(self.table.places))]

    def __int__(self) -> int:
        return int(self.value)


Key = int | LateKey


def subkey(key: Key, *parts: int | str) -> Key:
    """`derive(key, *parts)`, now or at each replay."""
    return LateKey(key.table, (*key.path, parts)) if isinstance(key, LateKey) else derive(key, *parts)


def key_tensor(key: Key, device: torch.device) -> Tensor:
    return key.value if isinstance(key, LateKey) else torch.full((), key, dtype=torch.int64, device=device)
