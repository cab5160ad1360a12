"""Gathering a network's dense input rows on the CPU, in one pass. `jat.training.inputs.Inputs` says what they are."""

import numpy as np
import torch
from torch import Tensor

from jat.kernels.buffers import floats
from jat.runtime.simd import LANES, item, load, prefetch, store, where_above
from jat.runtime.threads import parallel_kernel, share_of, take_part

PARTS = "shift", "scale", "extra", "columns", "lows", "widths", "labels"
_TYPES = (torch.float32,) * 3 + (torch.int64, torch.float32, torch.float32, torch.int8)
_AHEAD = 6  # Rows between a prefetch and its use.


def serves(features: Tensor, parts: list[Tensor | None]) -> bool:
    pairs = zip([features, *parts], [torch.float32, *_TYPES], strict=True)
    return all(part is None or (part.dtype == dtype and part.is_contiguous()) for part, dtype in pairs)


def assemble(features: Tensor, parts: list[Tensor | None], nodes: Tensor, shown: Tensor | None, out: Tensor) -> Tensor:
    flat = [
        nodes.new_empty(0, dtype=dtype) if p is None else p.view(-1) for p, dtype in zip(parts, _TYPES, strict=True)
    ]
    shown = floats(0) if shown is None else shown.contiguous()
    _assemble(out.numel(), features, *flat, nodes.long().contiguous(), shown, out)
    return out


@parallel_kernel
def _assemble(
    team: np.ndarray,
    features: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    extra: np.ndarray,
    columns: np.ndarray,
    lows: np.ndarray,
    widths: np.ndarray,
    labels: np.ndarray,
    nodes: np.ndarray,
    shown: np.ndarray,
    out: np.ndarray,
) -> None:
    begin, end = share_of(take_part(team), len(nodes))
    (count, stored), bins = features.shape, len(columns)
    extras, classes = len(extra) // count, len(labels) // count
    gathered = np.empty(bins, np.float32)
    for row in range(begin, end):
        node = item(nodes, row)
        coming = item(nodes, row + _AHEAD if row + _AHEAD < end else row)
        at = row * out.shape[1]
        prefetch(labels, coming * classes)
        prefetch(labels, (coming + 1) * classes - 1)
        for column in range(0, stored, LANES):
            prefetch(features, coming * stored + column)
            left = stored - column
            value = load(features, node * stored + column, left)
            if len(scale):
                value = (value - load(shift, column, left)) * load(scale, column, left)
            store(out, at + column, left, value)
        at += stored
        for column in range(0, extras, LANES):
            prefetch(extra, coming * extras + column)
            store(out, at + column, extras - column, load(extra, node * extras + column, extras - column))
        at += extras
        for place in range(bins):
            gathered[np.uint64(place)] = item(features, node * stored + item(columns, place))
        for place in range(0, bins, LANES):
            left = bins - place
            value = (load(gathered, place, left) - load(lows, place, left)) / load(widths, place, left)
            store(out, at + place, left, where_above(value, 1.0, 1.0, where_above(0.0, value, 0.0, value)) - 0.5)
        at += bins
        factor = item(shown, row) if len(shown) else np.float32(1)
        for place in range(0, classes, LANES):
            store(out, at + place, classes - place, load(labels, node * classes + place, classes - place) * factor)
