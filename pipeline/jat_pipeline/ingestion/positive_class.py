"""Which class the user is looking for. Its probability is the `score`, by which lists are ranked."""

from typing import NamedTuple

from jat.tasks.labels import Labels
from jat_pipeline.artifacts.class_names import chosen_class
from jat_pipeline.runtime.spelling import words_of

_YES = {"1", "true", "yes", "y", "t", "positive", "pos"}
_SOUGHT = {"yes", "true", "fraud", "fraudulent", "churn", "churned", "default", "defaulted", "spam", "bot", "fake"}
_SOUGHT |= {"illicit", "malicious", "bad", "anomaly", "anomalous", "abnormal"}
_ORDINARY = {"no", "not", "non", "false", "legit", "legitimate", "ok", "normal", "honest", "genuine", "benign", "good"}
_ORDINARY |= {"licit", "clean", "ham", "retained"}
_MOST_CLASSES = 5  # Among more, a class that is called "default" or "spam" is one topic of many.
_CLEARLY_RARER = 1 / 3


class Positive(NamedTuple):
    number: int | None  # Among the labels' names.
    is_unclear: bool = False  # A ranked list would rest on a guess.


def positive_class(labels: Labels, chosen: str | None, column: str) -> Positive:
    """Choose the class from the training nodes' `labels`, `data.positive_label`, and the name of the labels' column."""
    if not labels.names:
        return Positive(None)
    if chosen is not None:
        return Positive(chosen_class(chosen, labels.names, labels.multilabel))
    if labels.multilabel or len(labels.names) < 2:
        return Positive(None)
    if (named := _by_name([str(name).lower() for name in labels.names], column)) is not None:
        return Positive(named)
    counts = labels.counts()
    if len(counts) == 2:
        return Positive(int(counts[1] <= counts[0]), bool(counts.min() > _CLEARLY_RARER * counts.sum()))
    # The surest predictions would all be of the class that most nodes have.
    return Positive(None, bool(2 * counts.max() > counts.sum()))


def _by_name(names: list[str], column: str) -> int | None:
    if len(names) > _MOST_CLASSES:
        return None
    words = [set(words_of(name)) for name in names]
    ordinary = [index for index, own in enumerate(words) if own & _ORDINARY]
    sought = [index for index, name in enumerate(names) if name in _SOUGHT]
    as_the_column = [
        index
        for index, own in enumerate(words)
        if own and own <= set(words_of(column)) and not names[index].isdecimal()
    ]
    rules = [as_the_column, sought if ordinary else []]
    if len(names) == 2:
        affirmative = [index for index, name in enumerate(names) if name in _YES and names != ["1", "2"]]
        rules = [affirmative, as_the_column, sought, [1 - index for index in ordinary]]
    return next((found[0] for found in rules if len(found) == 1), None)
