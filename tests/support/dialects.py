"""Random graphs in random dialects of text."""

import bz2
import csv
import gzip
import io
from dataclasses import dataclass
from random import Random

ID_STYLES = [
    "{}",
    "{:04}",
    "p{}",
    "plot {}",
    "# {}",
    "%{}",
    "#tag{}",
    "é{}ü",
    "a,b{}",
    "x;y|{}",
    'say "{}"',
    "{} o'clock",
    "9007199254740{:03}9",
]
NOTES = ["plain", "two words", "a, b; c", '5" nail', "line\nbreak", "# hash", "", "tab\there", '"quoted"']
REMARKS = ["# made by the warehouse", "% a remark", "#remark", "# one, two", "#", ""]


@dataclass
class Case:
    edges: list[tuple[str, str]]
    labels: dict[str, str]
    edge_file: bytes
    node_file: bytes | None
    may_be_ragged: bool


def random_case(seed):
    random = Random(seed)
    styles = random.sample(ID_STYLES, 2)
    start, share = random.choice([0, 1, 100]), random.choice([0, 0, 0.1, 0.5])
    ids = [styles[random.random() < share].format(start + n) for n in range(random.randint(4, 40))]
    edges = [tuple(random.sample(ids, 2)) for _ in range(random.randint(3, 90))]
    labels = {name: random.choice(["oak", "pine", "birch"]) for name in ids}
    extras = random.sample(["weight", "note", "count"], random.randint(0, 3))
    ends = random.choice([["source", "target"], ["src", "dst"], ["From", "To"], ["node_1", "node_2"]])
    edge_rows = [[*pair, *(_cell(name, random) for name in extras)] for pair in edges]
    edge_file, loose_edges = _written([*ends, *extras], edge_rows, random, with_header=random.random() < 0.7)
    node_rows = [[name, label, *(_cell(name, random) for name in extras)] for name, label in labels.items()]
    node_file, loose = _written(["id", "label", *extras], node_rows, random) if random.random() < 0.6 else (None, False)
    return Case(edges, labels, edge_file, node_file, loose or loose_edges)


def _cell(column, random):
    return {"weight": f"{random.random():.2f}", "note": random.choice(NOTES), "count": str(random.randint(0, 5))}[
        column
    ]


def _written(header, rows, random, with_header=True):
    """(the file, whether some rows may have too many or too few cells)"""
    delimiter, end = random.choice(",,;\t| "), random.choice(["\n", "\n", "\r\n", "\r"])
    quoting = random.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])

    def line(cells):
        csv.writer(stream := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return stream.getvalue().removesuffix("\r\n")

    loose = delimiter == " " and random.random() >= 0.9
    if delimiter == " " and not loose:  # Spaces cannot set off an empty cell, nor one of several lines.
        rows = [[" ".join(cell.split()) or "none" for cell in row] for row in rows]
    lines = list(map(line, rows))
    for _ in range(random.choice([0, 0, 1, 4])):
        extra = random.choice([*REMARKS, delimiter * (len(header) - 1), *[line(header)] * with_header])
        lines.insert(random.randint(0, len(lines)), extra)
    if with_header:
        lines[:0] = [*random.choice([[], [], ["Export of the warehouse", ""], ["# a comment"]]), line(header)]
    text = end.join(lines) + end * random.choice([0, 1, 1, 3])
    data = text.encode(random.choice(["utf-8"] * 4 + ["utf-8-sig", "utf-16", "cp1252"]))
    return random.choice([bytes] * 4 + [gzip.compress, bz2.compress])(data), loose
