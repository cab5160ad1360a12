"""scikit-learn and celer, row by row on all cores, on a sample stratified by degree and scaled to the graph.

The peer is given every benefit. Each row counts only the loosest stopping rule that meets our tolerance, as if
it had been known beforehand, and each stratum counts only the faster library.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count

from benchmarks.speed.case import Case
from benchmarks.speed.rows import Outcome
from jat.graph.csr import Graph

_BETA, _TOLERANCE = 5.0, 0.01
_SECONDS_FOR_A_TRY = 20  # A library that has not solved a row after such a try is counted as if it had.


def sampled_rows(graph: Graph) -> list[tuple[int, list[int]]]:
    """For each doubling of the degree up to 2,048, and for the rest: its size, and rows spread over it."""
    degrees = graph.degrees()
    order, strata = np.argsort(degrees, kind="stable"), np.minimum(np.frexp(np.sort(degrees))[1], 12)
    sample = []
    for stratum in np.unique(strata[strata > 0]):
        rows = order[strata == stratum]
        count = min(len(rows), 24 if stratum < 8 else 6 if stratum < 11 else 1)
        sample.append((len(rows), rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)].tolist()))
    return sample


def _fit(library: str, a: Any, row: int, stopping: float) -> tuple[float, float]:
    """(violation, objective), from the columns that the row's neighbours touch."""
    import celer
    from sklearn.linear_model import Lasso

    neighbors = a.indices[a.indptr[row] : a.indptr[row + 1]]
    design = a[neighbors]
    columns, design.indices = np.unique(np.concatenate([design.indices, neighbors]), return_inverse=True)
    y = np.zeros(len(columns))
    y[design.indices[design.nnz :]] = 1
    parts = design.data, design.indices[: design.nnz].astype(np.int32), design.indptr
    x = type(a)(parts, (len(neighbors), len(columns))).T
    options = {"alpha": 1 / (2 * _BETA * len(y)), "fit_intercept": False, "tol": stopping}
    if library == "celer":
        c = celer.Lasso(**options).fit(x, y).coef_
    elif len(neighbors) <= 1024:
        gram = (x.T @ x).toarray()
        model = Lasso(**options, precompute=gram, selection="random", random_state=0, max_iter=10**5, copy_X=False)
        c = model.fit(x.toarray("F"), y, check_input=False).coef_
    else:
        c = Lasso(**options, selection="random", random_state=0, max_iter=10**5).fit(x, y).coef_
    residual = y - x @ c
    pull = 2 * _BETA * (x.T @ residual)
    violation = np.where(c == 0, np.abs(pull) - 1, np.abs(pull - np.sign(c))).max()
    return violation, np.abs(c).sum() + _BETA * residual @ residual


def time_rows(case: Case, library: str, rows: list[int]) -> tuple[np.ndarray, list[float]]:
    """(mean seconds a row in each repeat, the objectives)"""
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    a, times, objectives = csr_matrix(case.graph.topology().matrix(np.float64)), [], []

    def attempt(row: int, stopping: float) -> tuple[float, ...]:
        started = time.perf_counter()
        return *_fit(library, a, row, stopping), time.perf_counter() - started

    with warnings.catch_warnings(action="ignore"):
        attempt(int(np.diff(a.indptr).clip(1).argmin()), 0.1)
        with threadpool_limits(1):
            for row in rows:
                for stopping in 10.0 ** -np.arange(1, 13):
                    violation, objective, seconds = attempt(row, stopping)
                    if violation <= _TOLERANCE or seconds > _SECONDS_FOR_A_TRY:
                        break
                times.append([attempt(row, stopping)[2] for _ in range(case.repeats)])
                objectives.append(objective)
    return np.mean(times, 0), objectives


def solve(case: Case) -> Outcome:
    sample, cores = sampled_rows(case.graph.topology()), cpu_count()
    with ProcessPoolExecutor(cores) as pool:
        running = [
            [pool.submit(partial(time_rows, case, library, rows)) for library in ("sklearn", "celer")]
            for _, rows in sample[::-1]
        ][::-1]
        results = [[future.result() for future in pair] for pair in running]
    seconds = sum(size * np.min([r[0] for r in pair], 0) for (size, _), pair in zip(sample, results, strict=True))
    objectives = np.concatenate([np.min([r[1] for r in pair], 0) for pair in results])
    return Outcome(np.divide(seconds, cores).tolist(), objectives.tolist())
