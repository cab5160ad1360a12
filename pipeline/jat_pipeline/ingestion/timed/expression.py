"""`data.outcome`: an SQL aggregate of the user's, run where it can reach nothing but one window's events."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from jat_pipeline.errors import InputError
from jat_pipeline.tables.engine import SELF_CONTAINED

_EXAMPLES = "such as 'count(*) = 0', 'sum(amount)' or 'bool_or(rating < 0)'"
_REFUSED = {"SUBQUERY": "a query of its own", "WINDOW": "a window function", "STAR": "a *", "PARAMETER": "a parameter"}
_OVER_NO_EVENTS = {"sum": "0", "fsum": "0", "count_if": "0", "countif": "0", "bool_or": "false", "bool_and": "true"}
_SETTINGS: dict[str, Any] = SELF_CONTAINED | {
    "temp_directory": "",
    "threads": 1,  # Sums then round alike in every run.
}

Tree = dict[str, Any]  # Part of a query, as DuckDB's parser gives it.


class Expression:
    """`columns` are those of the user's that it reads. The events that it runs on call them v0, v1 and so on."""

    def __init__(
        self, text: str, find_column: Callable[[str], str], is_category: Callable[[str], bool], memory_gb: float
    ) -> None:
        self._text = text
        self._find_column = find_column
        self._is_category = is_category
        self.columns: list[str] = []
        self._connection = duckdb.connect(config=_SETTINGS | {"memory_limit": f"{memory_gb}GB"})
        self._connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        parsed = self._parse(f"SELECT {text}\nFROM events")
        if parsed["error"]:
            raise self._refusal(f"is not SQL: {parsed['error_message']}")
        query = parsed["statements"][0]["node"]
        bare = self._parse("SELECT 0 FROM events")["statements"][0]["node"]
        is_alone = len(parsed["statements"]) == 1 and len(query.get("select_list", ())) == 1
        if not is_alone or _clauses(query) != _clauses(bare):
            raise self._refusal("is more than one expression")
        aggregate = self._rewritten(query["select_list"][0])
        self._by_node = self._with_last_column("SELECT node, 0 FROM events GROUP BY node", aggregate)
        self._of_nothing = self._with_last_column("SELECT count(*), 0 FROM events", aggregate)

    def close(self) -> None:
        self._connection.close()

    def by_node(self, events: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Returns each `node` of the events, and its value."""
        nodes, values = self._run(self._by_node, events).columns
        return nodes, values

    def over_no_events(self, events: pa.Table) -> pa.ChunkedArray:
        """Returns the one value of a node that has no event."""
        return self._run(self._of_nothing, events.slice(0, 0))[1]

    def _run(self, query: str, events: pa.Table) -> pa.Table:
        with self._explaining():
            self._connection.register("events", events)
            return self._connection.sql(query).to_arrow_table()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            cause = str(error).split("\n")[0].partition("Error: ")[2]
            if "GROUP BY" in cause:
                cause = "it reads a column outside an aggregate, and a node may have many events"
            for number, name in enumerate(self.columns):
                cause = cause.replace(f"v{number}", name)
            raise self._refusal(f"cannot be computed: {cause}") from None

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"data.outcome {self._text!r} {cause.rstrip('.!')}. Give one aggregate over a node's events, {_EXAMPLES}."
        )

    def _parse(self, query: str) -> Tree:
        with self._explaining():
            return json.loads(
                self._connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()[0][0]
            )

    def _tree_of(self, expression: str) -> Tree:
        return self._parse(f"SELECT {expression}")["statements"][0]["node"]["select_list"][0]

    def _with_last_column(self, query: str, expression: Tree) -> str:
        tree = self._parse(query)
        tree["statements"][0]["node"]["select_list"][-1] = expression
        with self._explaining():
            return self._connection.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)]).fetchall()[0][0]

    def _rewritten(self, part: Any) -> Any:
        """Numbers the columns, and gives each aggregate that would be empty over no events its natural value."""
        if isinstance(part, list):
            return list(map(self._rewritten, part))
        if not isinstance(part, dict):
            return part
        if part.get("class") in _REFUSED:
            raise self._refusal(f"holds {_REFUSED[part['class']]}")
        if part.get("class") == "COLUMN_REF":
            name = self._find_column(".".join(part["column_names"]))
            if name not in self.columns:
                self.columns.append(name)
            collation = " COLLATE nocase" if self._is_category(name) else ""
            return self._tree_of(f"v{self.columns.index(name)}{collation}")
        part = {key: self._rewritten(value) for key, value in part.items()}
        if value := _OVER_NO_EVENTS.get(part.get("function_name", "")):
            filled = self._tree_of(f"coalesce(0, {value})")
            filled["children"][0] = part | {"alias": ""}
            return filled
        return part


def _clauses(part: Any) -> Any:
    """A query without its columns, and without the places in the text that its parts came from."""
    if not isinstance(part, dict):
        return part
    return {key: _clauses(value) for key, value in part.items() if key != "select_list" and "location" not in key}
