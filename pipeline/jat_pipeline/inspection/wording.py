"""How a graph was understood, in the words that the summary and the report share."""

from jat_pipeline.artifacts.graph_records import GraphSummary


def target_in_words(facts: GraphSummary) -> str:
    if facts.task == "regression":
        return "a number to predict"
    words = f"{facts.classes:,} classes" + " (several a node)" * facts.multilabel
    return words if facts.positive_label is None else f"{words} (positive: {facts.positive_label!r})"


def in_sentences(facts: GraphSummary) -> list[str]:
    """Kinds, edges and the task."""
    lines, tables = [], facts.edge_tables or []
    if facts.kinds:
        lines.append("kinds: " + ", ".join(f"{count:,} {kind}" for kind, count in facts.kinds.items()))
    for table in tables:
        repeats = "; parallel edges are summarised" * table.parallel
        lines.append(f"{table.name or 'edges'}: {table.rows:,} rows, {table.direction}{repeats}")
    verb = "merged" if any(table.directed or table.parallel for table in tables) or len(tables) > 1 else "dropped"
    lines.append(
        f"{verb} {facts.duplicates_dropped:,} duplicate edges and {'dropped ' * (verb == 'merged')}"
        f"{facts.self_loops_dropped:,} self-loops" + "; direction and weights are ignored" * (not tables)
    )
    if facts.period_edges:
        lines.append(
            "edges that each period sees: " + ", ".join(f"{n:,} {name}" for name, n in facts.period_edges.items())
        )
    if facts.task_reason or facts.task == "regression":
        lines.append(f"data.task is {facts.task}" + (f", as {facts.task_reason}" if facts.task_reason else ""))
    return lines


def all_columns(facts: GraphSummary) -> dict[str, str]:
    """The nodes', then the edges'."""
    columns = dict(facts.columns)
    for table in facts.edge_tables or ():
        for name, words in table.columns.items():
            title = f"{table.name}.{name}" if table.name else name
            columns[title + " (edges)" * (title in columns)] = f"edge column, {words}"
    return columns
