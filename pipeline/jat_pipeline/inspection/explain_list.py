"""One node's list of links, with the reasons."""

import pyarrow.compute as pc
import pyarrow.parquet as pq

from jat_pipeline.artifacts.run import StoredLinkRun
from jat_pipeline.errors import InputError
from jat_pipeline.inspection.finding import check_top, find_node
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record


class Candidate(Record):
    rank: int
    candidate: int | str
    score: float
    reasons: str


class ExplainedList(Record):
    id: int | str
    kind: str | None
    candidates: list[Candidate]


def explain_list(root: Folder, node_id: str, top: int, model: Folder | None) -> ExplainedList:
    check_top(top)
    run = StoredLinkRun.open(root, model=model)
    kind = run.solved.graph.kinds[0]
    node = find_node(run.graph, node_id, root, [kind])
    if node not in run.solved.graph.sources_and_targets[0]:
        raise InputError(f"Only nodes of the kind {kind!r} have lists. `jat similar` takes any node.")
    own_id = run.graph.ids[node]
    is_wanted = (pc.field("id") == own_id) & (pc.field("rank") <= top)
    rows = pq.read_table(list(run.predictions.parts()), filters=is_wanted, partitioning=None).to_pylist()
    return ExplainedList(id=own_id.as_py(), kind=kind or None, candidates=[Candidate(**row) for row in rows])
