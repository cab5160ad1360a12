"""One row's matrix G, in whichever of three forms is cheapest to multiply by: whole, as rows, or through templates."""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.structure.gram import gram_matrix
from jat.structure.lookups import Lookups, Scratch
from jat.structure.shared_columns import Shared, add_over, shared_columns, sum_over

WHOLE, ROWS, TEMPLATES = 0, 1, 2
SMALL = 32  # Variables. However descent crawls on this few, it is done soon.
GRAM_LIMIT = 384  # Up to here G is always cheaper whole than as rows.
_LARGEST_GRAM = 4096  # 64 MiB.
_CELLS_AN_ENTRY = 1.5  # This many cells of G cost as much as one entry of a row.
_LEAST_SAVING = 3  # By templates.


class Products(NamedTuple):
    """G between the variables and, last, the target.

    As rows, list p of `lists` is row p. Through templates, row p is list p, less list n + p, plus list `template[p]`.
    """

    form: int
    whole: np.ndarray
    lists: Shared
    template: np.ndarray
    diagonal: np.ndarray
    excess: np.ndarray  # By how much the form overstates the diagonal.


@helper
def choose_form(size: int, entries: int, through_templates: int) -> int:
    """From the number of variables, and the entries to read in each way."""
    cells = size**2 if size <= _LARGEST_GRAM else np.inf
    if size > SMALL and through_templates <= min(entries / _LEAST_SAVING, cells):
        return TEMPLATES
    return WHOLE if size <= GRAM_LIMIT or cells <= _CELLS_AN_ENTRY * entries else ROWS


@kernel
def _spans(graph: Lookups, nodes: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Through templates: (each list's start and stop in the templates' entries; `Products.template`).

    List 2 n is empty, and stands in for the template of a row that has none. Such a row's own span stays (0, 0).
    """
    templates, rows = graph.templates, len(nodes)
    spans, template, lists = np.zeros((3 * rows + 1, 2), np.int64), np.empty(rows, np.int64), 2 * rows + 1
    for p, node in enumerate(nodes):
        own, added, template[p] = templates.template[node], templates.added[node], 2 * rows
        if own >= 0:
            if numbers[own] == 0:
                numbers[own] = lists
                lists += 1
            template[p] = numbers[own]
            for place, source in ((p, added + 0), (rows + p, added + 1), (template[p], own + 0)):
                spans[place, 0], spans[place, 1] = templates.starts[source], templates.starts[source + 1]
    for node in nodes:
        numbers[max(templates.template[node], 0)] = 0
    return spans[:lists], template


@kernel
def _lists(graph: Lookups, nodes: np.ndarray, spans: np.ndarray, marks: np.ndarray) -> Shared:
    """List k is span k of the templates' entries, or the row of `nodes[k]` if that span stops at 0."""
    starts, is_row = np.zeros(len(spans) + 1, np.int64), np.zeros(len(spans), np.bool_)
    for k in range(len(spans)):
        if k < len(nodes) and spans[k, 1] == 0:
            is_row[k], spans[k, 0], spans[k, 1] = True, graph.indptr[nodes[k]], graph.indptr[nodes[k] + 1]
        starts[k + 1] = starts[k] + spans[k, 1] - spans[k, 0]
    entries = np.empty(starts[-1], np.uint32)
    for k in range(len(spans)):
        source = graph.indices if is_row[k] else graph.templates.entries
        for offset in range(np.uint64(starts[k + 1] - starts[k])):
            entries[np.uint64(starts[k]) + offset] = source[np.uint64(spans[k, 0]) + offset]
    return shared_columns(starts, entries, marks)


@helper
def entries_to_read(graph: Lookups, nodes: np.ndarray, numbers: np.ndarray) -> tuple[int, int]:
    """(as rows, through templates)"""
    entries = saved = 0
    looks = len(nodes) > SMALL and len(graph.templates.entries) > 0
    for node in nodes:
        entries += graph.indptr[node + 1] - graph.indptr[node]
        if looks and graph.templates.template[node] >= 0:
            saved += graph.indptr[node + 1] - graph.indptr[node]
    if saved:
        spans = _spans(graph, nodes, numbers)[0]
        for k in range(len(spans)):
            saved -= spans[k, 1] - spans[k, 0]
    return entries, entries - saved


@kernel
def form_of(graph: Lookups, nodes: np.ndarray, numbers: np.ndarray) -> tuple[int, int, int]:
    """(the form, then `entries_to_read`)"""
    entries, through_templates = entries_to_read(graph, nodes, numbers)
    return choose_form(len(nodes) - 1, entries, through_templates), entries, through_templates


@kernel
def _diagonal(indptr: np.ndarray, nodes: np.ndarray, excess: np.ndarray) -> np.ndarray:
    diagonal = np.empty(len(nodes))
    for p in range(len(nodes)):
        diagonal[p] = indptr[nodes[p] + 1] - indptr[nodes[p]] - excess[p]
    return diagonal


@helper
def whole_products(graph: Lookups, nodes: np.ndarray, excess: np.ndarray) -> Products:
    diagonal, template = _diagonal(graph.indptr, nodes, excess), np.empty(0, np.int64)
    none = Shared(template, np.empty(0, np.uint32), diagonal[:0], 0)
    return Products(WHOLE, gram_matrix(graph, nodes), none, template, diagonal, excess)


@helper
def products_of(graph: Lookups, nodes: np.ndarray, excess: np.ndarray, scratch: Scratch) -> Products:
    form = form_of(graph, nodes, scratch.numbers)[0]
    if form == WHOLE:
        return whole_products(graph, nodes, excess)
    spans, template = np.zeros((len(nodes), 2), np.int64), np.empty(0, np.int64)
    if form == TEMPLATES:
        spans, template = _spans(graph, nodes, scratch.numbers)
    lists, diagonal = _lists(graph, nodes, spans, scratch.marks), _diagonal(graph.indptr, nodes, excess)
    return Products(form, np.empty((0, 0), np.int32), lists, template, diagonal, excess)


@helper
def multiply_whole(g: Products, x: np.ndarray, out: np.ndarray) -> None:
    whole = g.whole
    for p in range(len(x)):
        total = 0.0
        for q in range(len(x)):
            total += whole[p, q] * x[q]
        out[p] = total - g.excess[p] * x[p]


@helper
def _multiply_lists(lists: Shared, x: np.ndarray, out: np.ndarray) -> None:
    starts, columns, totals = lists.starts, lists.columns, np.zeros(lists.width)
    for k in range(len(x)):
        if x[k] != 0.0:
            add_over(starts, columns, k, totals, x[k])
    for k in range(len(x)):
        out[k] = sum_over(starts, columns, k, totals) + lists.unshared[k] * x[k]


@kernel
def multiply(g: Products, x: np.ndarray, out: np.ndarray) -> None:
    """out = G x"""
    rows, template = len(x), g.template
    if g.form == WHOLE:
        multiply_whole(g, x, out)
        return
    if g.form == ROWS:
        _multiply_lists(g.lists, x, out)
    else:
        weights, sums = np.zeros(len(g.lists.unshared)), np.empty(len(g.lists.unshared))
        for p in range(rows):
            weights[p], weights[rows + p] = x[p], -x[p]
            weights[template[p]] += x[p]
        _multiply_lists(g.lists, weights, sums)
        for p in range(rows):
            out[p] = sums[p] - sums[rows + p] + sums[template[p]]
    for p in range(rows):
        out[p] -= g.excess[p] * x[p]
