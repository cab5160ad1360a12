"""Each table's key, the other columns that a link could point at, and the tables that a column is named after."""

import re

from jat_pipeline.ingestion.linked.evidence import Candidate, candidates_of, same_name
from jat_pipeline.ingestion.linked.table import LinkedTable, links_into
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables import names

_SHORTEST_ABBREVIATION = 3


class Keys:
    """Finds each table's key, and the columns that a link could point at.

    `meant` holds the column that is meant to tell each table's rows apart, whether or not it does.
    """

    def __init__(self, tables: list[LinkedTable]) -> None:
        self._tables = tables
        self._forms = _forms_of(tables)
        self.columns = {table: list(candidates_of(table)) for table in tables}
        self.meant = {table: self._meant_key(table) for table in tables}
        self.targets = [column for table in tables for column in self.columns[table] if self._may_be_target(column)]

    def named_tables(self, column: Candidate) -> list[LinkedTable]:
        """The tables that a column is named after, by the longest part of its name that fits any."""
        stems = names.link_stems(column.name)
        for stem in stems:
            if found := [table for table in self._tables if stem in self._forms[table]]:
                return found
        if not (stems and names.is_named_like_key(column.name) and len(stems[-1]) >= _SHORTEST_ABBREVIATION):
            return []
        abbreviated = [each for each in self._tables if any(form.startswith(stems[-1]) for form in self._forms[each])]
        return sorted(abbreviated, key=lambda table: len(table.name))[:1]

    def has_own_name(self, column: Candidate) -> bool:
        """Whether it is named after its own table, as `customer_no` is among customers."""
        stems = names.link_stems(column.name)
        return bool(stems) and stems[0] in self._forms.get(column.table, ())

    def extends_another(self, column: Candidate) -> bool:
        """Two tables may share a key, such as `sku`, that is named after neither. The smaller extends the other."""
        return not self.has_own_name(column) and any(
            same_name(column, target) and is_larger(target.table, column.table) for target in self.targets
        )

    def settled(self, table: LinkedTable) -> str | None:
        """Returns the key once the links are known. A guess that is not unique gives way to what they point at."""
        key = self.meant[table]
        pointed_at = [link.target_column for _, link in links_into(table, self._tables)]
        is_stated = "key" in table.given or bool(table.declared.primary)
        is_unique = any(column.name == key and column.is_unique for column in self.columns[table])
        if key and (is_stated or is_unique or key in pointed_at):
            return key
        return next(iter(pointed_at), None)

    def _names_another_table(self, column: Candidate) -> bool:
        found = self.named_tables(column)
        return bool(found) and column.table not in found

    def _meant_key(self, table: LinkedTable) -> str | None:
        if "key" in table.given:
            return None if is_none(table.given["key"], table.table.names) else table.find(table.given["key"])
        if len(table.declared.primary) == 1:
            return table.declared.primary[0]
        keyish = [column for column in self.columns[table] if names.is_named_like_key(column.name)]
        ours = [column for column in keyish if self.has_own_name(column) or not names.link_stems(column.name)]
        ids = [column for column in ours if re.search("(id|key)$|^id", fold(column.name))]
        firsts = [column for column in keyish if column.is_first and not self._names_another_table(column)]
        best_first = [column for column in ids if not column.repeats]
        best_first += [column for column in (*ours, *firsts) if column.is_unique]
        return next((column.name for column in (*best_first, *ids)), None)

    def _may_be_target(self, column: Candidate) -> bool:
        if self._names_another_table(column):
            return False
        if column.name == self.meant[column.table]:
            return True
        others = (each for table, own in self.columns.items() if table is not column.table for each in own)
        is_named_so = names.is_named_like_key(column.name) or self.has_own_name(column)
        return (is_named_so or column.is_first or any(same_name(column, each) for each in others)) and column.is_unique


def is_larger(first: LinkedTable, second: LinkedTable) -> bool:
    """Whether the first table has more rows. Columns and then names break a tie, so that one is always larger."""
    sizes = [(table.height, len(table.table.names), table.name) for table in (first, second)]
    return sizes[0] > sizes[1]


def _forms_of(tables: list[LinkedTable]) -> dict[LinkedTable, set[str]]:
    """What each table's rows may be called. Its schema, and a first word that all tables have, may be left off."""
    words = [names.letters_of(table.name.rpartition(".")[2] or table.name) for table in tables]
    share_a_prefix = all(len(own) > 1 and own[0] == words[0][0] for own in words)
    return {
        table: names.forms_of_table(table.name) | names.forms_of_table(" ".join(own[1:] if share_a_prefix else own))
        for table, own in zip(tables, words, strict=True)
    }
