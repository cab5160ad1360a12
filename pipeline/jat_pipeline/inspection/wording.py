"""How a graph was understood, in the words that the summary and the report share."""

from jat_pipeline.artifacts.graph_records import GraphSummary
from jat_pipeline.settings.links import LINKS


def target_in_words(facts: GraphSummary) -> str:
    if facts.task == LINKS:
        return "links to recommend"
    if facts.task == "regression":
        return "a number to predict"
    several = " (several an edge)" if facts.noun == "edge" else " (several a node)"
    words = f"{facts.classes:,} classes{several if facts.multilabel else ''}"
    return words if facts.positive_label is None else f"{words} (positive: {facts.positive_label!r})"


def in_sentences(facts: GraphSummary) -> list[str]:
    """Describes the kinds, the edges and the task."""
    lines = []
    if facts.kinds:
        lines.append("kinds: " + ", ".join(f"{count:,} {kind}" for kind, count in facts.kinds.items()))
    lines += facts.about_tables or _about_edges(facts)
    if facts.period_edges:
        lines.append(
            "edges that each period sees: " + ", ".join(f"{n:,} {name}" for name, n in facts.period_edges.items())
        )
    lines += facts.about_time or []
    if facts.task_reason or facts.task == "regression":
        lines.append(f"data.task is {facts.task}" + (f", as {facts.task_reason}" if facts.task_reason else ""))
    return lines


def _about_edges(facts: GraphSummary) -> list[str]:
    lines = []
    tables = facts.edge_tables or []
    for table in tables:
        repeats = "; parallel edges are summarised" if table.parallel else ""
        lines.append(f"{table.name or 'edges'}: {table.rows:,} rows, {table.direction}{repeats}")
    duplicates = f"{facts.duplicates_dropped:,} duplicate edges"
    loops = f"{facts.self_loops_dropped:,} self-loops"
    if facts.noun == "edge":
        lines.append("each row gets a score of its own")
    elif len(tables) > 1 or any(table.directed or table.parallel for table in tables):
        lines.append(f"merged {duplicates} and dropped {loops}")
    else:
        lines.append(f"dropped {duplicates} and {loops}{'' if tables else '; direction and weights are ignored'}")
    return lines


def all_columns(facts: GraphSummary) -> dict[str, str]:
    """Returns what was done with the nodes' columns, and then with the edges'."""
    columns = dict(facts.columns)
    for table in facts.edge_tables or ():
        for name, words in table.columns.items():
            title = f"{table.name}.{name}" if table.name else name
            columns[f"{title} (edges)" if title in columns else title] = f"edge column, {words}"
    return columns
