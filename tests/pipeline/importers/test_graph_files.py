"""GraphML and GML, against networkx's reading where it has one."""

from collections import Counter
from pathlib import Path

import networkx as nx
import pyarrow as pa
import pytest

from jat_pipeline.errors import InputError
from jat_pipeline.importers.formats import find_graph
from jat_pipeline.importers.objects import import_graph
from jat_pipeline.settings.schema import Data

NAMESPACES = 'xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml"'
TWO_NODES = '<node id="a"/><node id="b"/>'


def read(name, text=None, **data):
    if text is not None:
        Path(name).write_text(text)
    return find_graph(Path(name), Data(**data)).read()


def graphml(body, keys="", default="directed", namespaces=NAMESPACES):
    return read("g.graphml", f'<graphml {namespaces}>{keys}<graph edgedefault="{default}">{body}</graph></graphml>')


def records(attributes, count):
    rows = pa.table(attributes).to_pylist() if attributes else [{}] * count
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def nodes_of(graph):
    nodes = graph.nodes[""]
    return dict(zip(nodes.ids.to_pylist(), records(nodes.attributes, nodes.count), strict=True))


def edges_of(graph):
    ids = graph.nodes[""].ids
    (edges,) = graph.edges
    sources, targets = (ids.take(ends).to_pylist() for ends in (edges.sources, edges.targets))
    return list(zip(sources, targets, records(edges.attributes, len(sources)), strict=True))


def sample(kind):
    graph = kind(nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=0, directed=True), "é{}".format))
    graph.add_edge("é0", "é1")
    graph.add_edge("é0", "é1")
    for number, (_, record) in enumerate(graph.nodes(data=True)):
        record.update(size=number / 7, age=number, **({"town": "A & B"} if number % 3 else {}))
    for number, (*_, record) in enumerate(graph.edges(data=True)):
        record.update(weight=number * 1e-7)
    return graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("name", ["g.graphml", "g.graphml.gz", "g.xml", "g.gml", "g.gml.bz2", "in memory"])
def test_what_networkx_writes_is_read_back(name, kind):
    def counted(edges):
        return Counter(((a, b) if graph.is_directed() else frozenset((a, b)), r["weight"]) for a, b, r in edges)

    graph = sample(kind)
    if name == "in memory":
        found = import_graph(graph)
    else:
        (nx.write_gml if "gml" in name else nx.write_graphml)(graph, name)
        found = read(name)
    assert nodes_of(found) == dict(graph.nodes(data=True))
    assert counted(edges_of(found)) == counted(graph.edges(data=True))
    assert found.edges[0].directed is graph.is_directed()


@pytest.mark.parametrize(
    ("default", "own", "directed", "pairs"),
    [
        ("undirected", ["true", "true"], True, ["ab", "ca"]),
        ("directed", ["false", "0"], False, ["ab", "ca"]),
        ("undirected", ["true", ""], True, ["ab", "ca", "ac"]),
        ("directed", ["false", ""], True, ["ab", "ba", "ca"]),
    ],
)
def test_an_edge_may_have_its_own_direction(default, own, directed, pairs):
    edges = '<edge source="a" target="b" directed="{}"/><edge source="c" target="a" directed="{}"/>'.format(*own)
    graph = graphml(TWO_NODES + '<node id="c"/>' + edges.replace('directed=""', ""), default=default)
    assert [source + target for source, target, _ in edges_of(graph)] == pairs
    assert graph.edges[0].directed is directed
    assert ("both ways" in str(graph.notes)) == (len(pairs) == 3)


@pytest.mark.parametrize(
    ("declared", "cells", "values"),
    [
        ("boolean", [" true ", "False", "1"], [True, False, True]),
        ("int", ["\n 7\n", "", "-1"], [7, None, -1]),
        ("int", ["7", "2.5", " NA "], ["7", "2.5", "NA"]),
        ("double", ["1e-3", "NaN", " "], [0.001, None, None]),
        ("long", ["1", "9" * 30, "2"], ["1", "9" * 30, "2"]),
        ("vector_double", ["1, 2", "3, 4", ""], ["1, 2", "3, 4", None]),
        ("string", ["007", "7", ""], ["007", "7", None]),
    ],
)
def test_values_keep_their_declared_type_or_stay_text(declared, cells, values):
    nodes = "".join(f'<node id="{n}"><data key="k">{cell}</data></node>' for n, cell in enumerate(cells))
    graph = graphml(nodes, f'<key id="k" for="node" attr.name="v" attr.type="{declared}"/>')
    assert graph.nodes[""].attributes["v"].to_pylist() == values


@pytest.mark.parametrize("namespaces", [NAMESPACES, "", 'xmlns="http://graphml.graphdrawing.org/xmlns/1.0rc"'])
def test_keys_may_be_undeclared_shared_or_have_defaults(namespaces):
    keys = (
        '<key id="k" for="node" attr.name="age" attr.type="int"/><key id="k" for="edge" attr.name="verb"/>'
        '<key id="w" attr.type="double"><default>1.5</default></key>'
        '<key id="e" for="edge" attr.name="rank" attr.type="int"><default>2</default></key>'
    )
    body = (
        '<node id="a"><data key="k">3</data><data key="labels">:Shop</data></node>'
        '<node id="b"><data key="w">4</data></node><edge source="a" target="b"><data key="k">7</data></edge>'
    )
    graph = graphml(body, keys, namespaces=namespaces)
    assert nodes_of(graph) == {"a": {"age": 3, "labels": ":Shop", "w": 1.5}, "b": {"w": 4.0}}
    assert edges_of(graph) == [("a", "b", {"verb": "7", "w": 1.5, "rank": 2})]


DRAWING = (
    '<data key="d"><y:ShapeNode><y:Geometry x="1.0" y="2.0"/><y:NodeLabel>Box</y:NodeLabel>'
    '<y:Shape type="ellipse"/></y:ShapeNode></data>'
)
DRAWING_KEY = '<key id="d" for="node" yfiles.type="nodegraphics"/>'


def test_a_drawing_with_a_group_is_read_as_networkx_reads_it():
    group = f'<node id="g" yfiles.foldertype="group"><graph><node id="g::a">{DRAWING}</node></graph></node>'
    graph = graphml(f'{group}<node id="b">{DRAWING}</node><edge source="g::a" target="b"/>', DRAWING_KEY)
    assert nodes_of(graph) == dict(nx.read_graphml("g.graphml").nodes(data=True))


@pytest.mark.parametrize("name", ["x", "y", "label", "shape_type"])
def test_a_drawing_neither_replaces_nor_fills_a_column(name):
    body = f'<node id="a"><data key="{name}">mine</data>{DRAWING}</node><node id="b">{DRAWING}</node>'
    assert graphml(body, DRAWING_KEY).nodes[""].attributes[name].to_pylist() == ["mine", None]


@pytest.mark.parametrize(
    ("nodes", "ids"),
    [
        ('id 0 name "a" ] node [ id 1 name "b"', ["a", "b"]),
        ('id 0 name "a" ] node [ id 1 name "a"', ["0", "1"]),
        ('id 7 name "a" ] node [ id 9 name "b"', ["7", "9"]),
        ('id 0 name "a" label "x" ] node [ id 1 name "b" label "y"', ["x", "y"]),
    ],
)
def test_where_gml_keeps_its_ids(nodes, ids):
    found = read("g.gml", f"graph [ node [ {nodes} ] ]").nodes[""]
    assert found.ids.to_pylist() == ids
    assert ("name" in found.attributes) == (ids != ["a", "b"])
    assert "name" in read("g.gml", id_column="name").nodes[""].attributes


def test_igraphs_graphml_keeps_its_ids_in_name():
    body = '<node id="n0"><data key="v">a</data></node><node id="n1"><data key="v">b</data></node>'
    assert nodes_of(graphml(body, '<key id="v" for="node" attr.name="name"/>')) == {"a": {}, "b": {}}


def test_gml_as_other_tools_write_it():
    edges = "".join(f"edge [ source 1 target 2 weight {weight} ] " for weight in ("1e-05", "NaN", "-Inf"))
    nodes = 'node [ id 1 town "Zürich" graphics [ x 1.0 ] ] node [ id 2 ]'
    Path("g.gml").write_text(f'Creator "x"\ngraph\n[ {nodes} {edges}]', "latin-1")
    graph = read("g.gml")
    assert graph.edges[0].attributes["weight"].to_pylist() == [1e-05, None, float("-inf")]
    assert nodes_of(graph) == {"1": {"town": "Zürich"}, "2": {}}
    assert "Latin-1" in graph.notes[0] and "'graphics'" in graph.notes[1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<node id="a"/><edge source="a" target="b"/>', "an edge to 'b'"),
        ('<node id="a"/><node id="a"/>', "several nodes with the id 'a'"),
        ("<node/>", "without an id"),
        ("", "has no nodes"),
        ("</graph><graph>", "holds 2 graphs"),
        (f'<node id="g"><graph>{TWO_NODES}</graph></node>', "holds 2 graphs"),
        (f'{TWO_NODES}<hyperedge><endpoint node="a"/></hyperedge>', "hyperedges"),
        ("<node", "cannot be read as GraphML"),
    ],
)
def test_faulty_graphml_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        graphml(body)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "aaaa">]><graphml><node id="&a;"/></graphml>', "XML entity"),
        ("g.graphml", "<html/>", "starts with <html>"),
        ("g.graphml.gz", "<graphml/>", "truncated or damaged"),
        ("g.gml", "graph [ node [ id 1 ] edge [ source 1", "cannot be read as GML"),
        ("g.gexf", "", "GEXF.*GraphML"),
        ("g.xml", "<gexf/>", "GEXF.*GraphML"),
    ],
)
def test_other_faulty_files_are_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


@pytest.mark.parametrize("name", ["edges.csv", "page.xml", "lone.cites", "."])
def test_anything_else_is_left_to_the_tables(name):
    Path(name).touch()
    assert find_graph(Path(name), Data()) is None
