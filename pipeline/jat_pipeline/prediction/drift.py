"""Notes on where a graph has moved far from the one that a model was trained on. docs/future.md states the rules."""

import numpy as np

from jat_pipeline.artifacts.landmarks import degrees_of
from jat_pipeline.artifacts.profile import ColumnProfile, Degrees, Spread
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.prediction.identities import doubt_about_ids

# A change must be this large, and also more than two samples of one population would show.
_FAR_APART = 0.35
_MIX_CHANGED = 0.3
_SHARE_CHANGED = 0.1
_DEGREE_RATIO = 1.8
_MOST_NOTES = 30


def drift_notes(graph: ScoredGraph) -> list[str]:
    if graph.is_own:
        return []
    landmarks = graph.model.landmarks
    found = list(filter(None, [doubt_about_ids(graph, landmarks)]))
    for kind, degrees in degrees_of(graph).items():
        if kind in landmarks.degrees and (change := _degree_change(landmarks.degrees[kind], degrees)):
            found.append(f"the degrees{f' of {kind}' if kind else ''} have moved: {change}.")
    found += _column_notes(graph.model.profile.columns, graph.profile.columns)
    return [f"Drift: {text}" for text in found]


def _column_notes(then: dict[str, ColumnProfile], now: dict[str, ColumnProfile]) -> list[str]:
    moved = {title: words for title in then if title in now and (words := changes_in(then[title], now[title]))}
    # A vector's own note stands for those of its items.
    moved = {title: words for title, words in moved.items() if not (title[-1] == "]" and _whole(title) in moved)}
    notes = [f"{title} has moved: {'; '.join(words)}." for title, words in moved.items()]
    rest = list(moved)[_MOST_NOTES:]
    if rest:
        notes[_MOST_NOTES:] = [f"these have moved too: {', '.join(rest)}."]
    return notes


def _whole(title: str) -> str:
    return title.rpartition("[")[0]


def changes_in(then: ColumnProfile, now: ColumnProfile, blank: str = "blank") -> list[str]:
    """Describes each change in words."""
    found = [_scale_change(then, now), _mix_change(then, now)]
    if _shares_differ(then.blank, then.rows, now.blank, now.rows):
        found.append(f"{now.blank / now.rows:.0%} are {blank}, against {then.blank / then.rows:.0%} in training")
    return [words for words in found if words]


def _degree_change(then: Degrees, now: Degrees) -> str:
    low, high = sorted((then.mean, now.mean))
    found = changes_in(then.profile, now.profile, "isolated")
    if found or high > _DEGREE_RATIO * low:
        found.insert(0, f"the mean is {now.mean:.3g}, against {then.mean:.3g} in training")
    return "; ".join(found)


def _noise(first: int, second: int) -> float:
    return float(np.sqrt(1 / first + 1 / second))


def _shares_differ(part: int, whole: int, other_part: int, other_whole: int) -> bool:
    if not (whole and other_whole):
        return False
    pooled = (part + other_part) / (whole + other_whole)
    error = np.sqrt(pooled * (1 - pooled)) * _noise(whole, other_whole)
    return abs(part / whole - other_part / other_whole) > max(_SHARE_CHANGED, 4 * error)


def _are_far_apart(then: Spread, now: Spread) -> bool:
    """Judges by the Kolmogorov-Smirnov distance."""
    points = then.quantiles + now.quantiles
    below = [np.searchsorted(each.quantiles, points, "right") / len(each.quantiles) for each in (then, now)]
    return np.abs(below[0] - below[1]).max() > max(_FAR_APART, 2.3 * _noise(then.count, now.count))


def _scale_change(then: ColumnProfile, now: ColumnProfile) -> str | None:
    measure = f" {then.measure}" if then.measure else ""
    if then.sizes and now.sizes and _are_far_apart(then.sizes, now.sizes):
        ratio = now.sizes.median / then.sizes.median
        if not 0.5 < ratio < 2:
            times = f"{_brief(float(f'{max(ratio, 1 / ratio):.2g}'))} times {'larger' if ratio > 1 else 'smaller'}"
            sizes = f"{_brief(now.sizes.median)} against {_brief(then.sizes.median)}"
            return f"its typical{measure or ' size'} is about {times} than in training ({sizes})"
    for before, after in ((then.values, now.values), (then.sizes, now.sizes)):
        if before and after and _are_far_apart(before, after) and then.values and now.values:
            return f"its{measure or ' value'} is mostly {_range(now.values)}, against {_range(then.values)} in training"
    return None


def _range(spread: Spread) -> str:
    tenth = len(spread.quantiles) // 10
    return " to ".join(dict.fromkeys(_brief(spread.quantiles[place]) for place in (tenth, -1 - tenth)))


def _brief(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"


def _mix_change(then: ColumnProfile, now: ColumnProfile) -> str | None:
    if not (then.counts and now.counts):
        return None
    before, after = (np.array([*(each.counts or {}).values(), each.others]) for each in (then, now))
    first = int(before.sum())
    second = int(after.sum())
    if not (first and second):
        return None
    # The names that training met once tell how many new ones a like graph would bring (Good 1953).
    expected = then.others + int(np.count_nonzero(before[:-1] == 1))
    if now.others / second > expected / first and _shares_differ(expected, first, now.others, second):
        return (
            f"{now.others / second:.0%} of its values are unseen or rare, against {then.others / first:.0%} in training"
        )
    gaps = after / second - before / first
    pooled = (before + after) / (first + second)
    by_chance = (0.4 * np.sqrt(pooled * (1 - pooled)).sum() + 1.5) * _noise(first, second)
    if np.abs(gaps).sum() / 2 <= max(_MIX_CHANGED, by_chance):
        return None
    most = int(np.abs(gaps[:-1]).argmax())
    shares = f"{after[most] / second:.0%} of its values, against {before[most] / first:.0%} in training"
    return f"{list(then.counts)[most]!r} is {shares}"
