"""The features of several kinds of node: [each kind's own columns | the kind | links]."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.graph.csr import Graph
from jat.graph.indicators import indicators
from jat.training.scaling import column_scaling
from jat_pipeline.artifacts.graph import WHOLE, GraphContent
from jat_pipeline.artifacts.graph_records import Transforms
from jat_pipeline.artifacts.kinds import kind_numbers, kind_rows
from jat_pipeline.encoders.encoder import Moment
from jat_pipeline.errors import InputError, listed
from jat_pipeline.features.encoding import Encoding, Moments
from jat_pipeline.features.matrix import Features, apply_features, fit_transforms, is_sparse
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.source import Matrix, Source

_MOST_LINKS = 20_000


def fit_kinds(
    source: Source, data: Data, encoding: Encoding, graph: GraphContent, moments: Moments, distinct_train: np.ndarray
) -> tuple[Transforms, dict[str, str]]:
    """(the transforms, why each other column is left out)"""
    own, reasons, is_bare = {}, dict[str, str](), np.zeros(len(source.ids), bool)
    for kind, rows in kind_rows(source.kinds or {}).items():
        part, moment = (
            replace(source.by_kind[kind], labels=graph.cases.labels.of(rows)),
            _within(moments, rows).get("train"),
        )
        train = distinct_train[(distinct_train >= rows.start) & (distinct_train < rows.stop)] - rows.start
        fitted, left_out = fit_transforms(part, data, encoding, moment, train, kind)
        if part.matrix is not None and fitted.matrix_width and not is_sparse([part.matrix]):
            scaling = column_scaling(
                iter([as_dense(part.matrix).astype(np.float32)]), graph.cases.seen[rows], fitted.matrix_width
            )
            fitted = Transforms(**dict(fitted) | {"matrix_scaling": scaling.tolist()})
        own[kind], is_bare[rows] = fitted, not (len(train) or fitted.matrix_width or fitted.columns)
        reasons |= {f"{kind}.{name}": reason for name, reason in left_out.items()}
    degrees = graph.views.get("train", graph.views[WHOLE]).degrees()
    shared = np.flatnonzero(is_bare & (degrees > 1))
    commonest = np.sort(shared[np.argsort(-degrees[shared], kind="stable")[:_MOST_LINKS]])
    return Transforms(matrix_width=0, columns=[], kinds=own, links=source.keys.take(commonest).to_pylist()), reasons


def apply_kinds(
    source: Source, transforms: Transforms, data: Data, encoding: Encoding, graph: GraphContent, moments: Moments
) -> Features:
    kinds, count = source.kinds or {}, len(source.ids)
    if transforms.kinds is None or list(kinds) != list(transforms.kinds):
        raise InputError(
            f"The model's kinds of node are {listed(transforms.kinds or ()) or 'not named'}, and this source's are "
            f"{listed(kinds) or 'not named'}. Give the kinds and data.edge_tables as in training."
        )
    features = Features([], transforms, {})
    for kind, rows in kind_rows(kinds).items():
        own = apply_features(source.by_kind[kind], transforms.kinds[kind], data, encoding, _within(moments, rows))
        if scaling := own.transforms.matrix_scaling:
            shift, scale = np.array(scaling, np.float32)
            own.parts[0] = (as_dense(own.parts[0]) - shift) * scale
        elif own.transforms.matrix_width:
            own.parts[0] = _unit_rows(sparse.csr_array(own.parts[0].astype(np.float32)))
            own.wide.add(0)
        for number, part in enumerate(own.parts):
            earlier = {
                view: _padded(parts[number], rows, count) for view, parts in own.earlier.items() if number in parts
            }
            features.add(_padded(part, rows, count), number in own.wide, earlier)
        features.treatments |= {f"{kind}.{name}": words for name, words in own.treatments.items()}
        features.profiles |= {f"{kind}'s {title.removeprefix('the ')}": each for title, each in own.profiles.items()}
    numbers = kind_numbers(kinds)
    features.add(indicators(np.arange(count), numbers, (count, len(kinds))))
    if transforms.links:
        linked = places_in(pa.array(transforms.links, TEXT), source.keys)
        links = {view: _links(topology, linked, numbers) for view, topology in graph.views.items()}
        features.add(links.pop(WHOLE), True, links)
        names = sorted({key.partition(":")[0] for key in transforms.links})
        features.treatments["(links)"] = f"which of {len(linked):,} nodes of the kind {listed(names)} a node links to"
    return features


def _links(graph: Graph, linked: np.ndarray, kinds: np.ndarray) -> sparse.csr_array:
    """A node with no columns can only be known by its id, so it is to its neighbours as a word is to a text."""
    present = np.flatnonzero(linked >= 0)
    pairs = graph.matrix()[linked[present]].tocoo()
    across = kinds[pairs.col] != kinds[linked[present[pairs.row]]]
    rows, columns = np.append(pairs.col[across], linked[present]), np.append(present[pairs.row[across]], present)
    return _unit_rows(indicators(rows, columns, (graph.num_nodes, len(linked))))


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    norms = np.sqrt((matrix * matrix).sum(1))
    return sparse.csr_array(sparse.diags_array(1 / np.where(norms, norms, 1)) @ matrix)


def _padded(part: Matrix, rows: slice, count: int) -> Matrix:
    around = rows.start, count - rows.stop
    if isinstance(part, np.ndarray):
        return np.pad(part, (around, (0, 0)))
    return sparse.csr_array((part.data, part.indices, np.pad(part.indptr, around, "edge")), (count, part.shape[1]))


def _within(moments: Moments, rows: slice) -> Moments:
    return {view: Moment(moment.seen[rows], moment.cutoff) for view, moment in moments.items()}
