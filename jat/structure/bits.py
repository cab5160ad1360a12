"""Sets of columns as bits in uint64 words."""

from typing import Any

import numpy as np
from numba import types

from jat.runtime.compiled import helper, intrinsic


@intrinsic
def count_ones(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@helper
def word_of(column: int) -> np.uint64:
    return np.uint64(column) >> np.uint64(6)


@helper
def bit_of(column: int) -> np.uint64:
    return np.uint64(1) << (np.uint64(column) & np.uint64(63))


@helper
def is_set(word: np.uint64, column: int) -> np.uint64:
    return (word >> (np.uint64(column) & np.uint64(63))) & np.uint64(1)
