"""Each table's key and links: by the settings, else as the database declares them, else from names and values."""

import re
from collections.abc import Mapping

import numpy as np

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.linked.evidence import Candidate, Fit, candidates_of, fits_of, same_name
from jat_pipeline.ingestion.linked.table import Link, LinkedTable, Question, links_into
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables import names
from jat_pipeline.tables.header import END_WORDS
from jat_pipeline.tables.inference import declared_type

_MOSTLY = 0.9
_SHORTEST_ABBREVIATION = 3
_MANY_IDS = 20
# A column of such a name points at something, and does not say at what.
_ROLES = {word for pair in END_WORDS for word in pair} - {"start", "end", "head", "tail", "target"}
_ROLES |= {"parent", "child", "owner", "author", "manager", "supervisor", "boss", "referrer", "buyer", "seller"}
_ROLES |= {"holder", "assignee", "creator", "friend", "winner", "loser", "by", "rep", "agent", "beneficiary"}


class LinkFinder:
    """A column is a link if its name and its values agree, or if its values match in a way that chance rules out."""

    def __init__(self, tables: list[LinkedTable]) -> None:
        self._tables = tables
        self._columns = {table: list(candidates_of(table)) for table in tables}
        self._forms = _forms_of(tables)
        self._keys = {table: self._own_key(table) for table in tables}
        self._targets = [column for table in tables for column in self._columns[table] if self._may_be_target(column)]

    def find_all(self) -> None:
        """Sets each table's `key` and `links`, and adds to its `questions`."""
        for table in self._tables:
            self._take_stated_links(table)
        unsettled = [column for table in self._tables for column in self._columns[table] if self._is_open(column)]
        doubts = {}
        for column, fits in self._fits(unsettled).items():
            verdict = self._judge(column, fits)
            if isinstance(verdict, Fit):
                column.table.links[column.name] = _as_link(column, verdict)
            elif verdict and not column.table.declared.foreign:
                doubts[column] = verdict
        for table in (table for table in self._tables if "links" not in table.given):
            for name in [name for name, link in table.links.items() if _picks_an_own_row(table, name, link)]:
                _leave_out_pick(table, name)
        for column, fits in doubts.items():
            links = (_as_link(column, fit) for fit in fits if fit.target.is_unique)
            if any(_picks_an_own_row(column.table, column.name, link) for link in links):
                _leave_out_pick(column.table, column.name)
            else:
                column.table.questions.append(_question(column, fits))
        for table in self._tables:
            table.links = {name: table.links[name] for name in sorted(table.links, key=fold)}
            table.key = self._settled_key(table)

    def targets_of(self, table: LinkedTable) -> dict[str, Fit | list[Fit]]:
        """Judges the columns of a table that is none of the linked ones, such as one of labels."""
        return {column.name: self._judge(column, fits) for column, fits in self._fits([*candidates_of(table)]).items()}

    def _fits(self, columns: list[Candidate]) -> dict[Candidate, list[Fit]]:
        by_target = [fits_of(columns, target) for target in self._targets] if columns else []
        return {
            column: [fits[number] for fits in by_target if fits[number].target is not column]
            for number, column in enumerate(columns)
        }

    def _named_tables(self, column: Candidate) -> list[LinkedTable]:
        """The tables that a column is named after, by the longest part of its name that fits any."""
        stems = names.link_stems(column.name)
        for stem in stems:
            if found := [table for table in self._tables if stem in self._forms[table]]:
                return found
        if not (stems and names.is_named_like_key(column.name) and len(stems[-1]) >= _SHORTEST_ABBREVIATION):
            return []
        found = [table for table in self._tables if any(form.startswith(stems[-1]) for form in self._forms[table])]
        return sorted(found, key=lambda table: len(table.name))[:1]

    def _has_own_name(self, column: Candidate) -> bool:
        """Whether it is named after its own table, as `customer_no` is among customers."""
        stems = names.link_stems(column.name)
        return bool(stems) and stems[0] in self._forms.get(column.table, ())

    def _own_key(self, table: LinkedTable) -> str | None:
        """The column that is meant to tell a table's rows apart, whether or not it does."""
        if "key" in table.given:
            return None if is_none(table.given["key"], table.table.names) else table.find(table.given["key"])
        if len(table.declared.primary) == 1:
            return table.declared.primary[0]
        ranked = []
        for column in self._columns[table]:
            is_keyish = names.is_named_like_key(column.name)
            is_ours = is_keyish and (self._has_own_name(column) or not names.link_stems(column.name))
            if is_ours and re.search("(id|key)$|^id", fold(column.name)):
                ranked.append((column.repeats * 3, column.name))
            elif is_ours and column.is_unique:
                ranked.append((1, column.name))
            elif is_keyish and column.is_first and self._named_tables(column) in ([], [table]) and column.is_unique:
                ranked.append((2, column.name))
        return min(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _may_be_target(self, column: Candidate) -> bool:
        table = column.table
        if column.name == self._keys[table]:
            return not self._named_tables(column) or table in self._named_tables(column)
        others = (each for other in self._tables if other is not table for each in self._columns[other])
        is_likely = column.is_first or self._has_own_name(column) or any(same_name(column, each) for each in others)
        is_likely |= names.is_named_like_key(column.name)
        return is_likely and self._named_tables(column) in ([], [table]) and column.is_unique

    def _is_open(self, column: Candidate) -> bool:
        """Whether nothing has said yet if this column is a link."""
        table = column.table
        is_stated = "links" in table.given or column.name in table.links
        is_stated |= any(column.name in key for key in table.declared.compound)
        is_own = self._has_own_name(column) or (column.name == self._keys[table] and not column.repeats)
        return not is_stated and not (is_own and column in self._targets and not self._has_namesake(column))

    def _has_namesake(self, column: Candidate) -> bool:
        """Two tables may share a key, such as `sku`, that is named after neither. The lesser extends the other."""
        return not self._has_own_name(column) and any(
            same_name(column, target) and _weight(target.table) > _weight(column.table) for target in self._targets
        )

    def _judge(self, column: Candidate, fits: list[Fit]) -> Fit | list[Fit]:
        """Returns the link that a column is, or else those that it may be."""
        if self._has_own_name(column):
            return []
        is_keyish = names.is_named_like_key(column.name)
        fits = [fit for fit in fits if not self._has_namesake(fit.target)]
        if not column.repeats:  # Two columns of unique values must not each point at the other.
            fits = [fit for fit in fits if column not in self._targets or _outweighs(fit.target, column)]
        named = self._named_fits(column, fits)
        if not named or not (is_keyish or (named[0].share >= 0.5 and (named[0].matches > 2 or named[0].is_snug))):
            return self._judge_by_values(column, fits)
        fit = named[0]
        tables = [each.target.table for each in named]
        rivals = [other for other in fits if other.is_snug and other.target.table not in tables]
        equals = [other for other in named[1:] if other.share >= min(fit.share, _MOSTLY)]
        resolves = fit.share >= _MOSTLY or (fit.is_distinctive and fit.share >= 0.2)
        is_sure = fit.is_snug if rivals or not (is_keyish or fit.is_distinctive) else resolves
        return fit if is_sure and not equals else [*named, *rivals]

    def _named_fits(self, column: Candidate, fits: list[Fit]) -> list[Fit]:
        """The best fit in each table that the column's name points at, best first."""
        is_keyish = names.is_named_like_key(column.name)
        tables = self._named_tables(column)
        if not is_keyish and (names.names_a_quantity(column.name) or _is_plural(column.name, tables)):
            tables = []  # `orders` and `num_orders` count them.
        found = [fit for fit in fits if fit.target.table in tables] or [
            fit for fit in fits if same_name(column, fit.target) and (is_keyish or fit.target.is_first)
        ]

        def merit(fit: Fit) -> tuple[float, bool, bool]:
            return round(fit.share, 2), same_name(column, fit.target), fit.target.name == self._keys[fit.target.table]

        best: dict[LinkedTable, Fit] = {}
        for fit in sorted(found, key=merit, reverse=True):
            best.setdefault(fit.target.table, fit)
        return list(best.values())

    def _judge_by_values(self, column: Candidate, fits: list[Fit]) -> Fit | list[Fit]:
        words = set(names.letters_of(column.name))
        is_keyish = names.is_named_like_key(column.name) and (bool(names.link_stems(column.name)) or "id" in words)
        if names.names_a_quantity(column.name) and not is_keyish:
            return []
        fits = [fit for fit in fits if fit.share >= _MOSTLY]
        fits = [fit for fit in fits if fit.target.is_first or names.is_named_like_key(fit.target.name)]
        if distinctive := [fit for fit in fits if fit.is_distinctive and fit.share_of_values >= 0.5]:
            return distinctive[0] if len(distinctive) == 1 else distinctive
        own = [fit for fit in fits if fit.target.table is column.table and fit.share >= 0.99]
        if names.link_stems(column.name) == ["parent"] and own and not any(f.is_snug and f not in own for f in fits):
            return own[0]
        if words & _ROLES or fold(column.name) == "target":
            return fits
        if is_keyish:
            return [fit for fit in fits if fit.share_of_values >= 0.95 and fit.reach >= 0.8]
        return [
            fit
            for fit in fits
            if fit.is_snug and fit.share_of_values == 1 and fit.matches >= max(_MANY_IDS, fit.target.table.height / 2)
            if column.repeats
        ]

    def _take_stated_links(self, table: LinkedTable) -> None:
        if "links" in table.given:
            for wanted, place in table.given["links"].items():
                if not is_none(place, [each.name for each in self._tables]):
                    self._add_stated(table, table.find(wanted), *self._place(place), "by data.tables")
            return
        by_name = {fold(each.name): each for each in self._tables} | {each.name: each for each in self._tables}
        for name, key in table.declared.foreign.items():
            target = by_name.get(key.table) or by_name.get(fold(key.table))
            if target and name in table.samples and declared_type(table.samples[name]) != "ignore":
                self._add_stated(table, table.find(name), target, key.column, "declared")
        for parts in table.declared.compound:
            table.context.note(f"{table.name}: the link by {listed(parts)} is not followed, as a link is one column.")

    def _place(self, place: str) -> tuple[LinkedTable, str | None]:
        """Reads `TABLE` or `TABLE.COLUMN`. Either name may hold full stops."""
        for table in sorted(self._tables, key=lambda table: (table.name != place, -len(table.name))):
            if fold(place) == fold(table.name):
                return table, None
            if place.startswith(f"{table.name}."):
                return table, place.removeprefix(f"{table.name}.")
        known = [table.name for table in self._tables]
        raise InputError(f"data.tables links to {place!r}.{nearest(place, known)} The tables are {listed(known, 20)}.")

    def _add_stated(self, table: LinkedTable, name: str, target: LinkedTable, column: str | None, origin: str) -> None:
        only = [each.name for each in self._targets if each.table is target]
        if (column := column or self._keys[target] or next(iter(only), None)) is None:
            raise InputError(
                f"{table.name}.{name} links to {target.name!r}, which has no key. Give it one in data.tables."
            )
        table.links[name] = link = Link.resolve(table.column(name), target, target.find(column), origin)
        if not link.share:
            theirs = listed(target.column(column).values[:3].to_pylist())
            raise InputError(
                f"{table.table.path}: no value of {name!r} is in {target.name}.{column}, which has {theirs}. Export "
                "both with the same ids, leading zeros and case included, or correct the link in data.tables."
            )

    def _settled_key(self, table: LinkedTable) -> str | None:
        """A key that is only guessed gives way to the column that links point at."""
        key = self._keys[table]
        pointed_at = [link.target_column for _, link in links_into(table, self._tables)]
        if key in pointed_at or (key and ("key" in table.given or table.declared.primary)):
            return key
        if any(column.name == key and column.is_unique for column in self._columns[table]):
            return key
        return next(iter(pointed_at), None)


def _as_link(column: Candidate, fit: Fit) -> Link:
    return Link.resolve(column.table.column(column.name), fit.target.table, fit.target.name, "inferred")


def _picks_an_own_row(table: LinkedTable, name: str, link: Link) -> bool:
    """Whether a link is like a customer's last order. The link back says all that was known at the time."""
    rows = np.flatnonzero(link.rows >= 0)
    for its_name, back in link.target.links.items():
        is_lesser = (link.filled, table.name, name) < (back.filled, link.target.name, its_name)
        if back.target is table and is_lesser and len(rows) and np.mean(back.rows[link.rows[rows]] == rows) >= _MOSTLY:
            return True
    return False


def _leave_out_pick(table: LinkedTable, name: str) -> None:
    table.links.pop(name, None)
    table.context.left_out[name] = "it names one of the rows that point back at it, and may have been set later"


def _forms_of(tables: list[LinkedTable]) -> Mapping[LinkedTable, set[str]]:
    """What each table's rows may be called. Its schema, and a first word that all tables have, may be left off."""
    words = [names.letters_of(table.name.rpartition(".")[2] or table.name) for table in tables]
    shared = int(all(len(own) > 1 and own[0] == words[0][0] for own in words))
    return {
        table: names.forms_of_table(table.name) | names.forms_of_table(" ".join(own[shared:]))
        for table, own in zip(tables, words, strict=True)
    }


def _is_plural(name: str, tables: list[LinkedTable]) -> bool:
    return bool(tables) and bool(re.search("[^su]s$", fold(name)))


def _weight(table: LinkedTable) -> tuple[int, int, str]:
    return table.height, len(table.table.names), table.name


def _outweighs(target: Candidate, column: Candidate) -> bool:
    return target.table is column.table or _weight(target.table) > _weight(column.table)


def _question(column: Candidate, fits: list[Fit]) -> Question:
    places = [f"{fit.target.table.name}.{fit.target.name}" for fit in fits]
    shares = ", ".join(f"{place!r} has {fit.share:.0%}" for place, fit in zip(places, fits, strict=True))
    text = f"The name and the values of {column.name!r} do not settle what it links to: of its cells, {shares}."
    return Question(text, [*places, "none"], column.name)
