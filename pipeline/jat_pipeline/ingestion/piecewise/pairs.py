"""Questions about repeats and direction. A pair's edges all go to one group, so the groups' answers add up."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.splits import TRAIN
from jat_pipeline.features.direction import Listing, Order
from jat_pipeline.ingestion.piecewise.piece import Piece
from jat_pipeline.ingestion.piecewise.steps import (
    Done,
    Made,
    Part,
    Steps,
    across,
    arrays_of,
    cut_at,
    gathered,
    table_of,
)


class ListedInPieces:
    """`Listed`, for the `count` seen edges of the pieces. `some` of them settle most questions of order."""

    def __init__(self, steps: Steps, pieces: list[Piece], count: int, some: Listing) -> None:
        self._steps, self._pieces, self._count, self._some = steps, pieces, count, some

    def __len__(self) -> int:
        return self._count

    def pairs(self) -> int:
        return sum(self._ask(Listing.pairs))

    def ordered_pairs(self) -> int:
        return sum(self._ask(Listing.ordered_pairs))

    def mirror_copy_count(self) -> int:
        return sum(self._ask(Listing.mirror_copy_count))

    def is_its_own_mirror(self) -> bool:
        return all(self._ask(Listing.is_its_own_mirror))

    def is_reciprocated(self) -> bool:
        return all(self._ask(Listing.is_reciprocated))

    def is_in_order(self, ids: pa.Array, order: Order) -> bool:
        if not self._some.is_in_order(ids, order):
            return False
        ranks = self._steps.share(table_of(pc.rank(ids, tiebreaker="min").cast(pa.int32())))
        checks = [partial(_is_in_order, piece, ranks, order) for piece in self._pieces]
        return all(done.facts for done in self._steps.run("comparing ends", checks, bool))

    def mirror_copies(self) -> list[list[Part]]:
        """For each piece, where to find the places of its edges that are such copies. Later periods count too."""
        marked = self._steps.run("finding mirrored edges", [partial(_mirror_copies, group) for group in self._groups])
        return [across(marked, number) for number in range(len(self._pieces))]

    @cached_property
    def _groups(self) -> list[list[Part]]:
        count = len(self._pieces)
        dealt: list[Done[None]] = self._steps.run("pairing edges", [partial(_deal, p, count) for p in self._pieces])
        return [across(dealt, group) for group in range(count)]

    def _ask(self, question: Callable[[Listing], int]) -> list[int]:
        asked = [partial(_answer, question, group) for group in self._groups]
        return [done.facts for done in self._steps.run("counting repeats", asked, int)]


def _deal(piece: Piece, count: int) -> Made[None]:
    ends = piece.ends()
    listing, places = piece.listing(ends), np.flatnonzero(ends.first != ends.second)
    groups = (listing.of(places).unordered().hashes() % np.uint64(min(count, 2**16))).astype(np.uint16)
    places = places[np.argsort(groups, kind="stable")]
    periods = np.full(len(places), TRAIN, np.int8) if ends.periods is None else ends.periods[places]
    dealt = listing.of(places)
    table = table_of(dealt.first, dealt.second, periods, places.astype(np.int32), *np.ascontiguousarray(dealt.values))
    return cut_at(table, np.bincount(groups, minlength=count)), None


def _opened(group: pa.Table) -> tuple[Listing, np.ndarray, np.ndarray]:
    """(the edges, their periods, their places in their pieces)"""
    first, second, periods, places, *values = arrays_of(group)
    return Listing(first, second, np.array(values or np.empty((0, len(first))))), periods, places


def _answer(question: Callable[[Listing], int], group: list[Part]) -> Made[int]:
    listing, periods, _ = _opened(gathered(group)[0])
    return {}, int(question(listing.of(periods == TRAIN)))


def _mirror_copies(group: list[Part]) -> Made[None]:
    table, sizes = gathered(group)
    listing, periods, places = _opened(table)
    copies = listing.mirror_copies_by_period(periods)
    pieces = np.repeat(np.arange(len(sizes)), sizes)[copies]
    return cut_at(table_of(places[copies]), np.bincount(pieces, minlength=len(sizes))), None


def _is_in_order(piece: Piece, ranks: Part, order: Order) -> Made[bool]:
    ends = piece.ends()
    return {}, piece.listing(ends).of(ends.seen).is_in_order(ranks.table()[0].combine_chunks(), order)
