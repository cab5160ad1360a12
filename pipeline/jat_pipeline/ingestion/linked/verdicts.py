"""Whether a column is a link. Its name and its values must agree, or its values must match beyond chance."""

import re

from jat_pipeline.ingestion.linked.evidence import Candidate, Fit, fits_of, same_name
from jat_pipeline.ingestion.linked.keys import Keys, is_larger
from jat_pipeline.ingestion.linked.table import LinkedTable
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables import names
from jat_pipeline.tables.header import END_WORDS

MOSTLY = 0.9
_SOME_OF_DISTINCTIVE = 0.2  # Of such ids, even this share shows a link, though its table is incomplete.
_MANY_IDS = 20
# A column of such a name points at something, and does not say at what.
_ROLES = {word for pair in END_WORDS for word in pair} - {"start", "end", "head", "tail", "target"}
_ROLES |= {"parent", "child", "owner", "author", "manager", "supervisor", "boss", "referrer", "buyer", "seller"}
_ROLES |= {"holder", "assignee", "creator", "friend", "winner", "loser", "by", "rep", "agent", "beneficiary"}

Verdict = Fit | list[Fit]  # The link that a column is, or else those that it may be, which may be none.


def judge(columns: list[Candidate], keys: Keys) -> dict[Candidate, Verdict]:
    targets = [target for target in keys.targets if not keys.extends_another(target)] if columns else []
    by_target = [fits_of(columns, target) for target in targets]
    return {
        column: _verdict(column, [fits[number] for fits in by_target], keys) for number, column in enumerate(columns)
    }


def _verdict(column: Candidate, fits: list[Fit], keys: Keys) -> Verdict:
    if keys.has_own_name(column):
        return []
    fits = [fit for fit in fits if fit.target is not column]
    if column in keys.targets and not column.repeats:  # Two unique columns must not each point at the other.
        fits = [fit for fit in fits if not is_larger(column.table, fit.target.table)]
    named = _named_fits(column, fits, keys)
    is_keyish = names.is_named_like_key(column.name)
    if not named or not (is_keyish or _is_more_than_a_flag(named[0])):
        return _by_values(column, fits)
    best, *others = named
    rivals = [fit for fit in fits if fit.is_snug and all(fit.target.table is not each.target.table for each in named)]
    if any(other.share >= min(best.share, MOSTLY) for other in others):
        is_sure = False
    elif rivals or not (is_keyish or best.is_distinctive):
        is_sure = best.is_snug
    else:
        is_sure = best.share >= (_SOME_OF_DISTINCTIVE if best.is_distinctive else MOSTLY)
    return best if is_sure else [*named, *rivals]


def _is_more_than_a_flag(fit: Fit) -> bool:
    """A column may have a table's name and only say yes or no, as `qualifying` does."""
    return fit.share >= 0.5 and (fit.matches > 2 or fit.is_snug)


def _named_fits(column: Candidate, fits: list[Fit], keys: Keys) -> list[Fit]:
    """The best fit in each table that the column's name points at, best first."""
    is_keyish = names.is_named_like_key(column.name)
    is_a_count = names.names_a_quantity(column.name) or re.search("[^su]s$", fold(column.name))  # As `orders` is.
    tables = [] if is_a_count and not is_keyish else keys.named_tables(column)
    found = [fit for fit in fits if fit.target.table in tables]
    found = found or [fit for fit in fits if same_name(column, fit.target) and (is_keyish or fit.target.is_first)]

    def merit(fit: Fit) -> tuple[float, bool, bool]:
        return round(fit.share, 2), same_name(column, fit.target), fit.target.name == keys.meant[fit.target.table]

    best: dict[LinkedTable, Fit] = {}
    for fit in sorted(found, key=merit, reverse=True):
        best.setdefault(fit.target.table, fit)
    return list(best.values())


def _by_values(column: Candidate, fits: list[Fit]) -> Verdict:
    """The less a name suggests a link, the better its values must fit for the user to be asked."""
    words = set(names.letters_of(column.name))
    stems = names.link_stems(column.name)
    is_keyish = names.is_named_like_key(column.name) and (bool(stems) or "id" in words)
    if names.names_a_quantity(column.name) and not is_keyish:
        return []
    fits = [fit for fit in fits if fit.target.is_first or names.is_named_like_key(fit.target.name)]
    fits = [fit for fit in fits if fit.share >= MOSTLY]
    if distinctive := [fit for fit in fits if fit.is_distinctive and fit.share_of_values >= 0.5]:
        return distinctive[0] if len(distinctive) == 1 else distinctive
    own = [fit for fit in fits if fit.target.table is column.table and fit.share >= 0.99]
    if stems == ["parent"] and own and not any(fit.is_snug and fit not in own for fit in fits):
        return own[0]
    if words & _ROLES or fold(column.name) == "target":
        return fits
    if is_keyish:
        return [fit for fit in fits if fit.share_of_values >= 0.95 and fit.reach >= 0.8]
    return [fit for fit in fits if column.repeats and _covers_its_target(fit)]


def _covers_its_target(fit: Fit) -> bool:
    return fit.is_snug and fit.share_of_values == 1 and fit.matches >= max(_MANY_IDS, fit.target.table.height / 2)
