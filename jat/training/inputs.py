"""The rows that a network takes in: [features, normalised as they are read | extra columns | bins | labels]."""

from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from jat.graph.block import Pattern, SparseRows, as_tensor
from jat.kernels import cpu_inputs
from jat.kernels.buffers import floats
from jat.kernels.dense import is_compiled, take_rows
from jat.kernels.picked import PickedRows
from jat.runtime.paging import Pager
from jat.runtime.room import Room
from jat.training.bins import Bins

_CELLS_AT_ONCE = 2**24


class Inputs:
    """`features` [N, F] may be a memory map, of which only the rows asked for are read.

    row_norm: 1 or 2 scales each row's first `norm_width` columns to unit norm.
    shift, scale: [F], for (x - shift) * scale; sparse features are not shifted.
    known_labels: 0/1 [N, K].
    extra: float32 [N, X], taken as it is.
    bins: of the features as stored.
    """

    def __init__(
        self,
        features: np.ndarray | sparse.csr_array,
        row_norm: int | None = None,
        shift: np.ndarray | None = None,
        scale: np.ndarray | None = None,
        known_labels: sparse.csr_array | None = None,
        norm_width: int | None = None,
        extra: np.ndarray | None = None,
        bins: Bins | None = None,
    ) -> None:
        self.is_sparse = not isinstance(features, np.ndarray)
        self.num_nodes, self.stored_width = features.shape
        self.row_norm, self.norm_width = row_norm, self.stored_width if norm_width is None else norm_width
        self._bins_from = self.stored_width + (0 if extra is None else extra.shape[1])
        self.num_features = self._bins_from + (0 if bins is None else len(bins.columns))
        self.width = self.num_features + (0 if known_labels is None else known_labels.shape[1])
        arrays = {"shift": shift, "scale": scale}
        if isinstance(features, np.ndarray):
            arrays["extra"] = extra
            arrays["labels"] = None if known_labels is None else known_labels.astype(np.int8).toarray()
            arrays |= {} if bins is None else bins._asdict()
        elif self.width > self.stored_width:
            parts = features, extra, None if bins is None else bins.of(features), known_labels
            features = sparse.hstack([sparse.csr_array(p) for p in parts if p is not None], "csr", np.float32)
            ones = np.ones(self.width - self.stored_width, np.float32)
            arrays["scale"] = None if scale is None else np.concatenate([scale, ones])
        if isinstance(features, np.ndarray):
            arrays["dense"] = features
        else:
            arrays |= {"indptr": features.indptr, "columns": features.indices, "values": features.data}
        self._tensors = {name: as_tensor(array) for name, array in arrays.items() if array is not None}
        self.dense_features = features if isinstance(features, np.ndarray) else np.empty((0, 0))
        self.pager = Pager(self.dense_features)

    def with_sparse_labels(self, known_labels: sparse.csr_array) -> "Inputs":
        """The same rows and then these labels, all sparse. For so many classes that dense rows would not fit."""
        parts = np.array_split(np.arange(self.num_nodes), 1 + self.num_nodes * self.width // _CELLS_AT_ONCE)
        rows = sparse.vstack([sparse.csr_array(self.matrix(nodes)) for nodes in parts], "csr")
        return Inputs(sparse.csr_array(rows), known_labels=known_labels)

    @property
    def takes_labels(self) -> bool:
        return self.width > self.num_features

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors.values())

    @property
    def floats_a_node(self) -> int:
        return max(self.nbytes // (4 * self.num_nodes), 1) if self.is_sparse else self.width

    @property
    def dense_bytes(self) -> int:
        return 0 if self.is_sparse else self._tensors["dense"].nbytes

    def place_on(self, device: torch.device, pinned: bool = False) -> None:
        """With `pinned`, dense features stay on the host, in memory that the device can read."""
        for name, tensor in self._tensors.items():
            self._tensors[name] = tensor.contiguous().pin_memory() if pinned and name == "dense" else tensor.to(device)

    def announce(self, nodes: Tensor) -> None:
        """Start reading the nodes' features, if they are left on disk for want of memory."""
        if self.pager.is_short and nodes.device.type == "cpu":
            self.pager.announce(nodes.numpy())

    def take(
        self, nodes: Tensor, shown: Tensor | None = None, room: Room | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor | SparseRows:
        """The nodes' rows. `shown` [len(nodes)] multiplies each one's labels; 0 hides them.

        With a `room`, sparse rows are padded, so that nothing waits for their number of entries. Only dense rows
        take the `dtype`.
        """
        return self._take_sparse(nodes, shown, room) if self.is_sparse else self._take_dense(nodes, shown, dtype)

    def pick(self, nodes: Tensor, shown: Tensor | None = None) -> Tensor | SparseRows | PickedRows:
        """`take`, without a copy if the rows are used as they are stored and memory holds them."""
        stored = self._tensors.get("dense")
        is_as_stored = self._tensors.keys() == {"dense"} and not self.row_norm
        if stored is None or not (is_as_stored and is_compiled(stored) and nodes.is_cpu and stored.is_contiguous()):
            return self.take(nodes, shown)
        if self.pager.is_short:
            return PickedRows(cast(Tensor, self.take(nodes)))
        return PickedRows(stored, nodes.contiguous(), self.pager.reading)

    def read(self, nodes: Tensor) -> Tensor | SparseRows:
        """`take`, for nodes that were not announced."""
        self.announce(nodes)
        return self.take(nodes)

    def matrix(self, nodes: np.ndarray) -> np.ndarray | sparse.csr_array:
        """`read`, for scikit-learn."""
        rows = self.read(torch.from_numpy(nodes))
        if isinstance(rows, Tensor):
            return rows.numpy()
        parts = rows.values.numpy(), rows.pattern.sources.numpy(), rows.pattern.indptr.numpy()
        return sparse.csr_array(parts, (len(nodes), self.width))

    def _take_dense(self, nodes: Tensor, shown: Tensor | None, dtype: torch.dtype) -> Tensor:
        stored = self._tensors["dense"]
        parts = [self._tensors.get(name) for name in cpu_inputs.PARTS]
        if nodes.is_cpu and not self.row_norm and cpu_inputs.serves(stored, parts):
            with self.pager.reading():
                return cpu_inputs.assemble(stored, parts, nodes, shown, floats(len(nodes), self.width, dtype=dtype))
        with self.pager.reading():
            rows = take_rows(self._tensors["dense"], nodes, spare=self.width - self.stored_width)
        if "extra" in self._tensors:
            rows[:, self.stored_width : self._bins_from] = take_rows(self._tensors["extra"], nodes)
        if "lows" in self._tensors:
            binned = rows[:, self._tensors["columns"]].sub_(self._tensors["lows"]).div_(self._tensors["widths"])
            rows[:, self._bins_from : self.num_features] = binned.clamp_(0, 1).sub_(0.5)
        if self.row_norm:
            part = rows[:, : self.norm_width]
            part /= torch.linalg.vector_norm(part, self.row_norm, dim=1, keepdim=True).clamp(min=1e-12)
        if "scale" in self._tensors:
            rows[:, : self.stored_width].sub_(self._tensors["shift"]).mul_(self._tensors["scale"])
        if self.takes_labels:
            labels = take_rows(self._tensors["labels"], nodes)
            torch.mul(labels, 1.0 if shown is None else shown[:, None], out=rows[:, self.num_features :])
        return rows if dtype == torch.float32 else rows.to(dtype)

    def _take_sparse(self, nodes: Tensor, shown: Tensor | None, room: Room | None) -> SparseRows:
        firsts = self._tensors["indptr"][nodes].long()
        counts = self._tensors["indptr"][nodes + 1] - firsts
        indptr = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        is_real = None
        if room is not None and len(self._tensors["values"]):  # Spare entries read the first value.
            places = torch.arange(room.claim("features", indptr[-1]), device=nodes.device)
            rows = Pattern(indptr.clamp_(max=len(places) - 1), places, len(places), padded=True).targets
            is_real = places < indptr[-1]
        else:
            rows = torch.repeat_interleave(counts)
            places = torch.arange(len(rows), device=rows.device)
        entries = places + (firsts - indptr[:-1]).index_select(0, rows)
        if is_real is not None:
            entries *= is_real
        columns = self._tensors["columns"].index_select(0, entries).long()
        given = values = self._tensors["values"].index_select(0, entries)
        if is_real is not None:
            values *= is_real
        if self.row_norm:
            included = columns < self.norm_width
            sizes = values.abs() ** self.row_norm * included
            norms = values.new_zeros(len(nodes)).index_add_(0, rows, sizes) ** (1 / self.row_norm)
            values = values / norms.clamp(min=1e-12).index_select(0, rows).where(included, 1)
        if "scale" in self._tensors:
            values = values * self._tensors["scale"][columns]
        if self.takes_labels:
            values = values.where(columns < self.num_features, given if shown is None else given * shown[rows])
        return SparseRows(Pattern(indptr, columns, self.width, padded=is_real is not None), values)
