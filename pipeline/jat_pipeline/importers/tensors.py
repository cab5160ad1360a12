"""PyTorch's tensors, and anything else that is like an array, as NumPy or SciPy has them."""

from typing import Any

import numpy as np
from scipy import sparse

from jat_pipeline.errors import refusing
from jat_pipeline.runtime.matrices import Matrix


def as_array(value: Any) -> Matrix:
    """Takes a dense or sparse tensor, an array, a list or a SciPy matrix."""
    cause = f"Cannot use this {type(value).__name__} as an array"
    with refusing(cause, "Give numbers or text, in rows of one length.", TypeError, ValueError, OverflowError):
        if sparse.issparse(value):
            return sparse.csr_array(value)
        if hasattr(value, "detach"):
            return _from_tensor(value.detach().cpu())
        array = np.asarray(value)
        if array.dtype.hasobject:
            raise TypeError("it holds Python objects")
        return array


def _from_tensor(tensor: Any) -> Matrix:
    import torch

    if tensor.is_floating_point() and tensor.dtype != torch.float64:  # NumPy lacks bfloat16, and SciPy float16.
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape))
