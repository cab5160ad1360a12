"""Knowing names again that are spelled another way."""

import re
from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT, indices_in


@lru_cache(2**14)
def fold(name: str) -> str:
    """A header without the differences of case, padding and word separators."""
    return re.sub(r"[\s_\-.\ufeff]+", "", name).casefold()


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def plain_spelling(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(normalize("NFKC", name).casefold().split())


def in_one_spelling(text: pa.Array, known: Sequence[str] = ()) -> pa.Array:
    """Each name as it is spelled among the `known` ones, or else as it is most often spelled here."""
    cells = pc.dictionary_encode(text)
    names = cells.dictionary.to_pylist()
    counts = np.bincount(cells.indices.drop_null().to_numpy(), minlength=len(names))
    by_preference = [*known, *(name for _, name in sorted(zip((-counts).tolist(), names, strict=True)))]
    preferred = {plain_spelling(name): name for name in reversed(by_preference)}
    # A stored model may know two spellings as two things.
    exact = set(known)
    spelled = [name if name in exact else preferred[plain_spelling(name)] for name in names]
    return pa.array(spelled, text.type).take(cells.indices)


def lookalikes(names: list[str]) -> tuple[str, str] | None:
    """The first two of the distinct `names` that a full stop or a space may be all that tells apart."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(plain_spelling(name).rstrip(".").replace(" ", ""), name)
        if first != name:
            return first, name
    return None


def indices_however_spelled(names: pa.Array, known: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each of the distinct `names`' index among the `known` ones or -1, and those spelled another way.

    A name may take the place of one that is gone, if no third is like the two. Where most of the gone ones stay gone
    and so do most of the new ones, a likeness is chance: `aB3` and `Ab3` may well be two ids.
    """
    names = names.cast(TEXT)
    known = known.cast(TEXT)
    indices = indices_in(names, known)
    is_gone = np.ones(len(known), bool)
    is_gone[indices[indices >= 0]] = False
    new = np.flatnonzero(indices < 0)
    gone = np.flatnonzero(is_gone)
    if not (len(new) and len(gone)):
        return indices, new[:0]
    found = indices_in(_loosely(names.take(new)), _loosely(known.take(gone)))
    if 2 * np.count_nonzero(found >= 0) < min(len(new), len(gone)):
        return indices, new[:0]
    indices[new[found >= 0]] = gone[found[found >= 0]]
    return indices, new[found >= 0]


def _loosely(text: pa.Array) -> pa.Array:
    """Without letter case, Unicode form, or a whole number's padding. Null where two then look alike."""
    folded = pc.utf8_lower(pc.utf8_normalize(text, "NFC"))
    loose = pc.replace_substring_regex(folded, r"(^|:)0*(\d+)(\.0+)?$", r"\1\2")
    firsts = indices_in(loose, loose)
    return pc.if_else(np.bincount(firsts)[firsts] == 1, loose, pa.scalar(None, TEXT))
