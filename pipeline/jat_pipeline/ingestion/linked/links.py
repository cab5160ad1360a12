"""Each table's links: by the settings, else as the database declares them, else as they are inferred."""

import numpy as np

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.linked.evidence import Candidate, Fit
from jat_pipeline.ingestion.linked.keys import Keys
from jat_pipeline.ingestion.linked.table import Link, LinkedTable, Question, lookup_table
from jat_pipeline.ingestion.linked.verdicts import MOSTLY, judge
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables.inference import declared_type


def find_links(tables: list[LinkedTable], keys: Keys) -> None:
    """Sets each table's `key` and `links`, and adds to its `questions`."""
    for table in tables:
        _take_stated_links(table, tables, keys)
    unsettled = [column for table in tables for column in keys.columns[table] if _is_open(column, keys)]
    doubts = {}
    for column, verdict in judge(unsettled, keys).items():
        if isinstance(verdict, Fit):
            column.table.links[column.name] = _as_link(column, verdict)
        elif verdict and not column.table.declared.foreign:
            doubts[column] = verdict
    for table in (table for table in tables if "links" not in table.given):
        for name in [name for name, link in table.links.items() if _picks_an_own_row(table, name, link)]:
            _leave_out_pick(table, name)
    for column, fits in doubts.items():
        links = (_as_link(column, fit) for fit in fits if fit.target.is_unique)
        if any(_picks_an_own_row(column.table, column.name, link) for link in links):
            _leave_out_pick(column.table, column.name)
        else:
            column.table.questions.append(_question(column, fits))
    for table in tables:
        table.links = {name: table.links[name] for name in sorted(table.links, key=fold)}
        table.key = keys.settled(table)


def _is_open(column: Candidate, keys: Keys) -> bool:
    """Whether nothing has said yet if this column is a link."""
    table = column.table
    is_compound = any(column.name in parts for parts in table.declared.compound)
    if "links" in table.given or column.name in table.links or is_compound:
        return False
    is_own_key = column.name == keys.meant[table] and not column.repeats and column in keys.targets
    return not is_own_key or keys.extends_another(column)


def _take_stated_links(table: LinkedTable, tables: list[LinkedTable], keys: Keys) -> None:
    if "links" in table.given:
        for wanted, place in table.given["links"].items():
            if not is_none(place, [each.name for each in tables]):
                _add_stated(table, table.find(wanted), *_place(place, tables), "by data.tables", keys)
        return
    for name, key in table.declared.foreign.items():
        target = lookup_table(key.table, tables)
        if target and name in table.samples and declared_type(table.samples[name]) != "ignore":
            _add_stated(table, name, target, key.column, "declared", keys)
    for parts in table.declared.compound:
        table.context.note(f"{table.name}: the link by {listed(parts)} is not followed, as a link is one column.")


def _place(place: str, tables: list[LinkedTable]) -> tuple[LinkedTable, str | None]:
    """Reads `TABLE` or `TABLE.COLUMN`. Either name may hold full stops."""
    for table in sorted(tables, key=lambda table: (table.name != place, -len(table.name))):
        if fold(place) == fold(table.name):
            return table, None
        if place.startswith(f"{table.name}."):
            return table, place.removeprefix(f"{table.name}.")
    known = [table.name for table in tables]
    raise InputError(f"data.tables links to {place!r}.{nearest(place, known)} The tables are {listed(known, 20)}.")


def _add_stated(
    table: LinkedTable, name: str, target: LinkedTable, column: str | None, origin: str, keys: Keys
) -> None:
    first_unique = next((each.name for each in keys.targets if each.table is target), None)
    if (column := column or keys.meant[target] or first_unique) is None:
        raise InputError(f"{table.name}.{name} links to {target.name!r}, which has no key. Give it one in data.tables.")
    table.links[name] = link = Link.resolve(table.column(name), target, target.find(column), origin)
    if not link.share:
        theirs = listed(target.column(column).values[:3].to_pylist())
        raise InputError(
            f"{table.table.path}: no value of {name!r} is in {target.name}.{column}, which has {theirs}. Export "
            "both with the same ids, leading zeros and case included, or correct the link in data.tables."
        )


def _as_link(column: Candidate, fit: Fit) -> Link:
    return Link.resolve(column.table.column(column.name), fit.target.table, fit.target.name, "inferred")


def _picks_an_own_row(table: LinkedTable, name: str, link: Link) -> bool:
    """Whether a link is like a customer's last order. The link back says all that was known at the time."""
    rows = np.flatnonzero(link.rows >= 0)
    for its_name, back in link.target.links.items():
        is_lesser = (link.filled, table.name, name) < (back.filled, link.target.name, its_name)
        if back.target is table and is_lesser and len(rows) and np.mean(back.rows[link.rows[rows]] == rows) >= MOSTLY:
            return True
    return False


def _leave_out_pick(table: LinkedTable, name: str) -> None:
    table.links.pop(name, None)
    table.context.left_out[name] = "it names one of the rows that point back at it, and may have been set later"


def _question(column: Candidate, fits: list[Fit]) -> Question:
    places = [f"{fit.target.table.name}.{fit.target.name}" for fit in fits]
    shares = ", ".join(f"{place!r} has {fit.share:.0%}" for place, fit in zip(places, fits, strict=True))
    text = f"The name and the values of {column.name!r} do not settle what it links to: of its cells, {shares}."
    return Question(text, [*places, "none"], column.name)
