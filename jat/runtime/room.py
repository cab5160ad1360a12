"""Fixed sizes for buffers whose contents vary, so that the host need not ask the device how long they are."""

import torch
from torch import Tensor

_MARGIN = 1.06
_MULTIPLE = 128


class Room:
    """While `measuring`, each claim waits for the device and makes the room fit. After that, what does not fit is
    cut off and remembered: `grow` then says so, and the work must be done again."""

    def __init__(self) -> None:
        self.measuring, self.sizes = True, dict[str, int]()
        self._most_needed: dict[str, Tensor] = {}

    def claim(self, name: str, needed: Tensor) -> int:
        """The buffer's size. It is above `needed`, so that the place after the last item exists too."""
        if name not in self._most_needed:
            self._most_needed[name] = torch.zeros_like(needed)
        torch.maximum(self._most_needed[name], needed, out=self._most_needed[name])
        if self.measuring:
            self.sizes[name] = _with_margin(int(self._most_needed[name]))
        return self.sizes[name]

    def grow(self) -> bool:
        """Enlarge each buffer that has been too small, and say whether there was one."""
        needs = torch.stack(list(self._most_needed.values())).tolist() if self._most_needed else []
        short = {name: need for name, need in zip(self._most_needed, needs, strict=True) if need >= self.sizes[name]}
        self.sizes |= {name: _with_margin(need) for name, need in short.items()}
        return bool(short)


def _with_margin(needed: int) -> int:
    return (int(needed * _MARGIN) // _MULTIPLE + 1) * _MULTIPLE
