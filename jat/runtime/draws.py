"""Random draws as pure functions of a key.

A draw keyed by (seed, epoch, step, layer, node) is the same whichever worker, thread or back end
makes it, and needs no generator state in a checkpoint.
"""

import hashlib
from typing import Any

import numpy as np

from jat.runtime.compiled import helper

MASK = 0xFFFFFFFF
STRIDE = 0x9E3779B1
FIRST_MULTIPLIER = 0x7FEB352D
SECOND_MULTIPLIER = 0x846CA68B


def derive(*parts: int | str) -> int:
    """A 31-bit key that depends on every part."""
    text = "/".join(str(part) for part in parts)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest(), "little") >> 1


def threshold(probability: float) -> int:
    """The value that a draw falls below with this probability."""
    return min(int(probability * 2**32), MASK)


@helper
def draw(key: int, counter: int) -> Any:
    """32 well-mixed bits. The result can serve as the key of further draws."""
    bits = np.uint32(np.uint32(key) ^ np.uint32(np.uint32(counter) * np.uint32(STRIDE)))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(FIRST_MULTIPLIER))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(SECOND_MULTIPLIER))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@helper
def draw_below(key: int, counter: int, bound: int) -> Any:
    """An integer in [0, bound), for bound up to 2^31."""
    return (np.int64(draw(key, counter)) * bound) >> 32


def dropout_draws(rate: float, key: int) -> tuple[int, np.uint32, np.float32]:
    """What a kernel needs for dropout: (the key, the draw below which a value goes, the others' factor)."""
    return key, np.uint32(threshold(rate)), np.float32(1 / (1 - rate))


def draw_tensor(key: Any, counter: Any) -> Any:
    """`draw`, element by element, on int64 tensors of any device."""
    bits = (key ^ (counter * STRIDE)) & MASK
    bits = ((bits ^ (bits >> 16)) * FIRST_MULTIPLIER) & MASK
    # The multiplier's negative twin modulo 2^32 keeps the product inside int64.
    bits = ((bits ^ (bits >> 15)) * (SECOND_MULTIPLIER - 2**32)) & MASK
    return bits ^ (bits >> 16)
