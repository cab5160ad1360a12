"""The Triton kernels of `PaddedSampler`, in the order in which a hop runs them.

`owners` [N] says who numbers a node: a target's row, less the number of rows, or else the first entry that names
it. Between hops it holds `NOBODY`.
"""

import triton
import triton.language as tl

from jat.runtime.triton_shared import draw

NOBODY = tl.constexpr(2**31 - 1)


@triton.jit(do_not_specialize=["num_rows", "fanout"])
def count_entries(
    graph_indptr: tl.tensor,
    targets: tl.tensor,
    count: tl.tensor,
    owners: tl.tensor,
    lengths: tl.tensor,
    boost: tl.tensor,
    num_rows: tl.tensor,
    fanout: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """`lengths` [T + 1] gets a zero and then each row's number of entries."""
    rows = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK) - 1
    is_live = (rows >= 0) & (rows < tl.load(count))
    nodes = tl.load(targets + rows, is_live, 0)
    degrees = tl.load(graph_indptr + nodes + 1, is_live, 0) - tl.load(graph_indptr + nodes, is_live, 0)
    taken = tl.minimum(degrees, fanout)
    tl.store(lengths + rows + 1, tl.where(is_live, taken + 1, 0), rows < num_rows)
    stands_for = tl.maximum(degrees.to(tl.float32) / tl.maximum(taken, 1).to(tl.float32), 1.0)
    tl.store(boost + rows, tl.log(stands_for), (rows >= 0) & (rows < num_rows))
    tl.store(owners + nodes, (rows - num_rows).to(tl.int32), is_live)


@triton.jit(do_not_specialize=["num_rows", "graph_entries", "key"])
def draw_entries(
    graph_indptr: tl.tensor,
    graph_indices: tl.tensor,
    targets: tl.tensor,
    indptr: tl.tensor,
    owners: tl.tensor,
    neighbors: tl.tensor,
    edge_ids: tl.tensor,
    key: tl.tensor,
    num_rows: tl.tensor,
    graph_entries: tl.tensor,
    FANOUT: tl.constexpr,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """A `FANOUT` below zero takes every neighbour, `SLOTS` at a time."""
    rows, slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, SLOTS)
    low = tl.load(indptr + rows, rows < num_rows, 0)
    taken = tl.load(indptr + rows + 1, rows < num_rows, 0) - low - 1
    is_live = taken >= 0
    nodes = tl.load(targets + rows, is_live, 0)
    first = tl.load(graph_indptr + nodes, is_live, 0)
    tl.store(neighbors + low, nodes, is_live)
    tl.store(edge_ids + low, graph_entries + nodes, is_live)

    offsets = slots[None, :] + tl.zeros([ROWS, SLOTS], tl.int64)
    if FANOUT > 0:
        degrees = tl.load(graph_indptr + nodes + 1, is_live, 0) - first
        node_keys = draw(tl.load(key), nodes)
        chosen = tl.full([ROWS, SLOTS], -1, tl.int64)
        for step in range(FANOUT):  # Floyd's algorithm.
            last = degrees - FANOUT + step
            offset = (draw(node_keys, step + tl.zeros([ROWS], tl.int32)).to(tl.int64) * (last + 1)) >> 32
            repeats = tl.max((chosen == offset[:, None]).to(tl.int32), 1) > 0
            chosen = tl.where(slots[None, :] == step, tl.where(repeats, last, offset)[:, None], chosen)
        offsets = tl.where((degrees > FANOUT)[:, None], chosen, offsets)

    done, longest = tl.zeros([], tl.int64), tl.max(taken, 0)
    while done < longest:
        is_entry = done + slots[None, :] < taken[:, None]
        edges, entries = first[:, None] + done + offsets, low[:, None] + 1 + done + slots[None, :]
        found = tl.load(graph_indices + edges, is_entry, 0).to(tl.int64)
        tl.store(neighbors + entries, found, is_entry)
        tl.store(edge_ids + entries, edges, is_entry)
        tl.atomic_min(owners + found, entries.to(tl.int32), is_entry, sem="relaxed")
        done += SLOTS


@triton.jit(do_not_specialize=["num_rows", "room"])
def find_owners(
    indptr: tl.tensor,
    neighbors: tl.tensor,
    owners: tl.tensor,
    owner_of: tl.tensor,
    is_first: tl.tensor,
    num_rows: tl.tensor,
    room: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    entries = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    is_entry = entries < tl.load(indptr + num_rows)
    owner = tl.load(owners + tl.load(neighbors + entries, is_entry, 0), is_entry, -1)
    tl.store(owner_of + entries, owner, entries < room)
    tl.store(is_first + entries, (owner == entries).to(tl.int64), entries < room)


@triton.jit(do_not_specialize=["num_rows", "room", "num_sources"])
def number_sources(
    graph_indptr: tl.tensor,
    indptr: tl.tensor,
    count: tl.tensor,
    owners: tl.tensor,
    owner_of: tl.tensor,
    firsts_so_far: tl.tensor,
    neighbors: tl.tensor,
    sources: tl.tensor,
    edge_ids: tl.tensor,
    node_ids: tl.tensor,
    size: tl.tensor,
    num_rows: tl.tensor,
    room: tl.tensor,
    num_sources: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """`sources` gets the places of `neighbors` in `node_ids`. Leaves `owners` clear."""
    entries = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    is_entry = entries < tl.load(indptr + num_rows)
    nodes, owner = tl.load(neighbors + entries, is_entry, 0), tl.load(owner_of + entries, is_entry, -1).to(tl.int64)
    if_new = tl.load(count) + tl.load(firsts_so_far + owner, owner >= 0, 0) - 1
    places = tl.where(owner < 0, owner + num_rows, if_new)
    fits = is_entry & (places >= 0) & (places < num_sources)
    tl.store(sources + entries, tl.where(fits, places, 0), entries < room)
    tl.store(edge_ids + entries, 0, ~is_entry & (entries < room))
    tl.store(node_ids + places, nodes, fits)
    degrees = tl.load(graph_indptr + nodes + 1, fits, 0) - tl.load(graph_indptr + nodes, fits, 0)
    tl.store(size + places, (degrees + 1).to(tl.float32), fits)
    tl.store(owners + nodes, NOBODY, is_entry)
