"""Fitting several linear models at once."""

import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

from jat.runtime.side_by_side import side_by_side

Case = TypeVar("Case")
Result = TypeVar("Result")


def fit_each(fit: Callable[[Case], Result], cases: Iterable[Case]) -> list[Result]:
    """Returns each case's result. The fits are rough by design, so scikit-learn's warnings about that are dropped."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), side_by_side() as pool:
        warnings.filterwarnings("ignore", "The number of unique classes")
        return list(pool.map(fit, cases))
