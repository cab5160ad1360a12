"""What the edges show about the links: which table has them, their direction, and whether pairs recur."""

import numpy as np

from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.graph_records import LinkRules, LinkTimes
from jat_pipeline.artifacts.snapshots import moment_in_words
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.direction import Listing
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.links.edges import Direction, Edges
from jat_pipeline.ingestion.links.holding_out import pair_numbers
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.settings.durations import duration_in_words
from jat_pipeline.tables.context import Context

_HAPPENS = 0.02  # From this share of the pairs on, recurring or being returned is taken to be part of the log.
_NEARLY_ALL = 0.9


def table_of_links(source: Source, context: Context) -> int:
    """Returns its index among the source's edge tables."""
    names = [table.title for table in source.edges]
    wanted = context.data.outcome_table
    if not names:
        raise InputError("The source has no edges, so no link can be recommended. Check that it is the right file.")
    if wanted is None and len(names) > 1 and not context.data.edge_tables:
        raise InputError(f"The source has the relations {listed(names)}. Name the links' as data.outcome_table.")
    if wanted is not None and wanted not in names:
        raise InputError(
            f"data.outcome_table is {wanted!r}, and the tables are {listed(names)}.{nearest(wanted, names)}"
        )
    return 0 if wanted is None else names.index(wanted)


def direction(table: EdgeTable, source: Source) -> Direction:
    if table.kinds[0] != table.kinds[1]:
        return Direction(True, f"from {table.kinds[0]} to {table.kinds[1]}")
    if (given := table.context.data.directed) is not None:
        return Direction(given, f"{'directed' if given else 'undirected'}, by data.directed")
    if table.directed is False:
        return Direction(False, "undirected, as the source says")
    listing = Listing(table, ["time"] if table.is_log else [])
    if not listing.count or listing.has_ends_in_order(source.ids):
        return Direction(False, "undirected, as the ends are always in order")
    # Held out one way and known the other, such an edge would be found for certain.
    if listing.returned_share() >= _NEARLY_ALL:
        return Direction(False, "undirected, as the edges are listed both ways")
    return Direction(True, "directed")


def link_rules(links: Edges, number: int, times: LinkTimes | None) -> LinkRules:
    """The links are the table of that `number`. Those of the test have no say."""
    repeats = links.table.context.data.repeats
    if repeats is None and times:
        pairs = pair_numbers(links.ends, links.directed)
        repeats = _share_among(pairs[links.periods == VALID], pairs[links.periods == TRAIN]) >= _HAPPENS
    known = links.ends[:, links.periods < TEST]
    reciprocates = links.can_be_returned and _share_among(pair_numbers(known), pair_numbers(known[::-1])) >= _HAPPENS
    return LinkRules(table=number, repeats=bool(repeats), reciprocates=reciprocates, times=times, holds_out=True)


def _share_among(pairs: np.ndarray, others: np.ndarray) -> float:
    return float(np.isin(np.unique(pairs), others).mean()) if len(pairs) else 0.0


def at_the_present(trained: LinkTimes, log: Log) -> LinkTimes:
    """Returns the times of a later log."""
    if log.dated != trained.dated:
        raise InputError(
            f"The model's times are {'dates' if trained.dated else 'plain numbers'}, and these are not. "
            "Write them as in training."
        )
    return trained.model_copy(update={"ends": [log.present] * len(trained.ends)})


def in_words(rules: LinkRules, links: Edges) -> list[str]:
    sentences = []
    if times := rules.times:
        train, valid, present = (moment_in_words(moment, times.dated) for moment in times.ends)
        horizon = duration_in_words(times.horizon, times.dated)
        sentences.append(f"the lists are for the {horizon} after {present} (data.horizon)")
        if rules.holds_out:
            sentences.append(f"validation has the links after {train}, and the test those after {valid}")
    if rules.repeats:
        sentences.append("a known pair may be recommended again (data.repeats)")
    elif links.can_be_returned and not rules.reciprocates:
        sentences.append("a known pair is never recommended, nor its reverse, since links are hardly ever returned")
    else:
        sentences.append("a known pair is never recommended")
    return sentences
