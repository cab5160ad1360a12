"""Fuzzes the table readers: `python -m tests.fuzz_tables [SECONDS [FIRST_SEED]]`.

Sound files must give their own graph or a refusal, and damaged ones anything but a traceback or a hang.
"""

import faulthandler
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from random import Random

from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.inputs import locate
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.ingestion.preparation import PreparedGraph
from jat_pipeline.ingestion.stage import read_source
from jat_pipeline.settings.schema import Cluster, Data
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.engine import Engine
from tests.support.dialects import random_case

SCRAPS = [bytes([byte]) for byte in b'""\',;|\t \n\n\r#%{}[]()\\\x00\x1f\x1a\x0b\xff-.e01']
SCRAPS += [b"sep=", b'sep="\n', b"\xef\xbb\xbf", b"\xc2\xa0", b"\xe2\x80\xa8", b"NaN", b"1e+05", b"9" * 40, b"0,1\n"]
SCRAPS += [b" {'w': 1}", b" {}", b"[1, 2]", b"(3,[0],[1.0])", b"2024-13-45", b"inf", b"Total", "\u00b2".encode()]
OTHER_SHAPES = [
    b"a b {'weight': 0.5, 'kind': 'x'}\nb c {}\nc a {'weight': np.float64(2.0), 'v': [1, 2]}\n",
    b",a,b,c,d\na,0,1,0,1\nb,1,0,1,0\nc,0,1,0,1\nd,1,0,1,0\n",
    b"0 1 2 3\n1 2\n2 3 4\n3\n4 0 1\n5 1\n",
    b"0,1,2,3,4,5,6\n1,2,3,4,5,6,0\n",
    b'source,target,v,day\n1,2,"[0.5, 1.5]",2024-01-02\n2,3,"(2,[0],[1.0])",2024-02-03\n3,1,"[1.0, 2.0]",2024-03-04\n',
]
# Nothing can tell a lone `# 5` from a comment, `hub,5` from a header, or where `a;1 b;2` splits.
DOUBTS = ["data.comments to false", "data.edges_header to false", "It splits as evenly", "leaves a quote open"]
_HANG_SECONDS = 20


def read(case, folder):
    """Returns the edges and labels by id as ingest would store them, and the notes; or None if the case is refused."""
    (edges := folder / "edges").write_bytes(case.edge_file)
    (nodes := folder / "nodes").write_bytes(case.node_file or b"")
    data = Data(nodes=str(nodes) if case.node_file else None)
    try:
        with Engine(Cluster()) as engine:
            context = Context(data, engine)
            source = read_source(locate(str(edges), data, Objects(), folder), context)
            ends = engine.query(f"SELECT source, target FROM {source.edges[0].name}").to_pylist()
            PreparedGraph(source, context, False, None)
    except InputError:
        return None
    ids = list(map(str, source.ids.to_pylist()))
    names = [source.labels.names[k] for k in source.labels.values] if source.labels.names else []
    return (
        [(ids[end["source"]], ids[end["target"]]) for end in ends],
        dict(zip(ids, names, strict=False)),
        context.notes,
    )


def read_case(case, folder):
    if (found := read(case, folder)) is None:
        return "refused"
    edges, labels, notes = found
    same = edges == case.edges and (not case.node_file or labels == case.labels)
    doubts = DOUBTS + ["too many or too few cells"] * case.may_be_ragged
    warned = any(doubt in note for note in notes for doubt in doubts)
    return "same" if same else "in doubt, and said so" if warned else "misread"


def damaged_case(seed):
    random, case = Random(-seed), random_case(seed)
    if random.random() < 0.25:
        case = replace(case, edge_file=random.choice(OTHER_SHAPES), node_file=None)
    part = "node_file" if case.node_file and random.random() < 0.5 else "edge_file"
    data = bytearray(getattr(case, part))
    for _ in range(random.choice([1, 1, 2, 5, 30])):
        start = random.randint(0, min(len(data), random.choice([30, 10**6])))
        stop = start + random.choice([0, 0, 0, 1, 1, 9, 10**6])
        data[start:stop] = random.choice([*SCRAPS, b"", data[:start]])
    return replace(case, **{part: bytes(data[:200_000])})


def main(seconds=300, first_seed=1000):
    outcomes, end = Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for seed in count(first_seed):
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
            try:
                outcome = read_case(random_case(seed), Path(folder))
                outcomes["damaged and " + ("read" if read(damaged_case(seed), Path(folder)) else "refused")] += 1
            except Exception:
                outcome = "traceback"
                traceback.print_exc(limit=-3)
            outcomes[outcome] += 1
            if outcome in ("misread", "traceback"):
                print(f"seed {seed}: {outcome}", flush=True)
            if time.monotonic() > end:
                break
    print(dict(outcomes))
    return bool(outcomes["misread"] or outcomes["traceback"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
