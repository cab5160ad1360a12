"""The features of all nodes. With several kinds they are [each kind's own columns | the kind | links]."""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.graph.csr import Graph
from jat.graph.indicators import indicators
from jat.tasks.labels import Labels
from jat.training.scaling import column_scaling
from jat_pipeline.artifacts.graph_records import Transforms
from jat_pipeline.artifacts.kinds import kind_numbers
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.features import Features, apply_transforms, fit_transforms, is_sparse
from jat_pipeline.ingestion.layout import Layout
from jat_pipeline.ingestion.screening import Screened, screen
from jat_pipeline.ingestion.source import Source
from jat_pipeline.runtime.arrow import TEXT, indices_in
from jat_pipeline.runtime.matrices import Matrix, as_dense
from jat_pipeline.tables.context import Context

_MOST_LINKS = 20_000


def node_features(source: Source, layout: Layout, stored: Transforms | None, context: Context) -> Features:
    """Encode every kind's columns by a model's `stored` transforms, or by new ones that are fitted here."""
    if stored and list(stored.kinds or [""]) != list(source.nodes):
        raise InputError(
            f"The model's kinds of node are {listed(stored.kinds or ()) or 'not named'}, and this source's are "
            f"{listed(source.kinds or ()) or 'not named'}. Give the kinds and data.edge_tables as in training."
        )
    by_kind = {}
    for kind, rows in source.rows.items():
        nodes = source.nodes[kind]
        if stored:
            screened = Screened()
            transforms = stored.kinds[kind] if stored.kinds else stored
        else:
            moment = layout.training_moment(rows)
            screened = screen(nodes, *_labels_to_check(kind, source, layout), moment)
            transforms = fit_transforms(nodes, screened, moment)
            if kind and nodes.matrix is not None and transforms.matrix_width and not is_sparse([nodes.matrix]):
                blocks = iter([as_dense(nodes.matrix).astype(np.float32)])
                seen = moment.seen if moment else np.ones(len(nodes.ids), bool)
                scaling = column_scaling(blocks, seen, transforms.matrix_width)
                transforms = transforms.model_copy(update={"matrix_scaling": scaling.tolist()})
        by_kind[kind] = apply_transforms(nodes, transforms, screened, partial(layout.encoded_by_row, rows))
    has_text = any(kind.type == "text" for nodes in source.nodes.values() for kind in nodes.context.types.values())
    if context.data.text_model and not has_text:
        context.note("data.text_model had no effect: no column is read as text. data.text_columns names some.")
    if "" in by_kind:
        return by_kind[""]
    own = {kind: features.transforms for kind, features in by_kind.items()}
    transforms = stored or Transforms(matrix_width=0, columns=[], kinds=own, links=_commonest_bare(source, layout, own))
    return _side_by_side(by_kind, transforms, source, layout)


def _labels_to_check(kind: str, source: Source, layout: Layout) -> tuple[Labels, np.ndarray]:
    """Returns a label for each node of a kind, and the nodes whose labels the check for leaks may look at.

    A row that is linked with labelled rows borrows the label of one of them, since its columns may give that away too.
    """
    labels, train = layout.training_labels()
    relatives = source.linkage.relatives.get(kind) if source.linkage else None
    rows = source.rows[kind if relatives is None else str(source.label_kind)]
    train = train[(train >= rows.start) & (train < rows.stop)] - rows.start
    if relatives is None:
        return labels.of(rows), train
    train = train[relatives[train] >= 0]
    lenders = np.full(len(source.nodes[kind].ids), -1)
    lenders[relatives[train]] = train
    return labels.of(rows).of(lenders), np.flatnonzero(lenders >= 0)


def _commonest_bare(source: Source, layout: Layout, transforms: dict[str, Transforms]) -> list[str]:
    """The keys of the best-linked nodes among those of the kinds that have neither labels nor columns."""
    if not layout.whole_graphs:
        return []
    is_bare = np.zeros(len(source.ids), bool)
    for kind, rows in source.rows.items():
        is_trained_on = ((layout.cases.train >= rows.start) & (layout.cases.train < rows.stop)).any()
        is_bare[rows] = not (is_trained_on or transforms[kind].matrix_width or transforms[kind].columns)
    degrees = layout.whole_graphs[0].degrees()
    shared = np.flatnonzero(is_bare & (degrees > 1))
    return source.keys.take(np.sort(shared[np.argsort(-degrees[shared], kind="stable")[:_MOST_LINKS]])).to_pylist()


def _side_by_side(by_kind: dict[str, Features], transforms: Transforms, source: Source, layout: Layout) -> Features:
    features = Features([], transforms, {})
    count = len(source.ids)
    for kind, rows in source.rows.items():
        own = by_kind[kind]
        if scaling := own.transforms.matrix_scaling:
            shift, scale = np.array(scaling, np.float32)
            own.parts[0] = (as_dense(own.parts[0]) - shift) * scale
        elif own.transforms.matrix_width:
            own.parts[0] = _unit_rows(sparse.csr_array(own.parts[0].astype(np.float32)))
            own.wide.add(0)
        for number, part in enumerate(own.parts):
            changes = number in own.changing
            features.add(part if changes else _padded(part, rows, count), number in own.wide, changes)
        features.treatments |= {f"{kind}.{name}": words for name, words in own.treatments.items()}
        features.profiles |= {f"{kind}'s {title.removeprefix('the ')}": each for title, each in own.profiles.items()}
        features.copies += [f"{kind}.{name}" for name in own.copies]
    numbers = kind_numbers(source.kinds or {})
    features.add(indicators(np.arange(count), numbers, (count, len(by_kind))))
    if transforms.links:
        linked = indices_in(pa.array(transforms.links, TEXT), source.keys)
        links = [_links(graph, linked, numbers) for graph in layout.whole_graphs]
        features.add(sparse.vstack(links, format="csr"), is_wide=True, changes=True)
        names = sorted({key.partition(":")[0] for key in transforms.links})
        features.treatments["(links)"] = f"which of {len(linked):,} nodes of the kind {listed(names)} a node links to"
    return features


def _links(graph: Graph, linked: np.ndarray, kinds: np.ndarray) -> sparse.csr_array:
    """A node with no columns can only be known by its id, so it is to its neighbours as a word is to a text."""
    present = np.flatnonzero(linked >= 0)
    pairs = graph.matrix()[linked[present]].tocoo()
    across = kinds[pairs.col] != kinds[linked[present[pairs.row]]]
    rows = np.append(pairs.col[across], linked[present])
    columns = np.append(present[pairs.row[across]], present)
    return _unit_rows(indicators(rows, columns, (graph.num_nodes, len(linked))))


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    norms = np.sqrt((matrix * matrix).sum(1))
    return sparse.csr_array(sparse.diags_array(1 / np.where(norms, norms, 1)) @ matrix)


def _padded(part: Matrix, rows: slice, count: int) -> Matrix:
    around = rows.start, count - rows.stop
    if isinstance(part, np.ndarray):
        return np.pad(part, (around, (0, 0)))
    return sparse.csr_array((part.data, part.indices, np.pad(part.indptr, around, "edge")), (count, part.shape[1]))
