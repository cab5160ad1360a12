"""A linear map that notices a bag of words. PyG's data sets hold those as dense matrices of mostly zeros."""

import numpy as np
import torch
from torch import Tensor, nn

from jat.kernels import library
from jat.kernels.dense import is_compiled, is_plain, project
from jat.runtime.compiled import kernel
from jat.runtime.simd import LANES, item, load, lowest_lane, nonzero_lanes

_NARROWEST, _MOST_FILLED = 256, 0.03  # Beyond these the dense product is as quick.
_ROWS_OF_GRACE = 64


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        x, weight = input, self.weight
        if torch.compiler.is_compiling():
            return nn.functional.linear(x, weight, self.bias)
        fits = type(x) is Tensor and x.layout == torch.strided and x.shape[1:] == weight.shape[1:]
        if not (fits and is_plain(x) and is_compiled(x) and is_compiled(weight) and self.bias is None):
            return super().forward(x)
        if x.shape[1] >= _NARROWEST and not x.requires_grad and x.is_contiguous():
            indptr, columns, values = map(torch.from_numpy, _nonzeros(x.numpy()))
            if len(indptr):
                by_column = weight.T.contiguous()[:, None]
                return library.aggregate(values[:, None], by_column, indptr, columns, "numba").flatten(1)
        return project(x, weight)


@kernel
def _nonzeros(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(indptr, columns, values), or empty arrays as soon as the rows so far prove too full."""
    (rows, width), count = x.shape, 0
    room = int(_MOST_FILLED * width * (rows + _ROWS_OF_GRACE)) + width
    indptr, columns, values = np.empty(rows + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float32)
    indptr[0] = 0
    for row in range(rows):
        for start in range(0, width, LANES):
            lanes = np.int64(nonzero_lanes(load(x, row * width + start, width - start)))
            while lanes:
                column, lanes = start + lowest_lane(lanes), lanes & (lanes - 1)
                columns[count], values[count] = column, item(x, row * width + column)
                count += 1
        if count > _MOST_FILLED * width * (row + _ROWS_OF_GRACE):
            return indptr[:0], columns[:0], values[:0]
        indptr[row + 1] = count
    return indptr, columns[:count], values[:count]
