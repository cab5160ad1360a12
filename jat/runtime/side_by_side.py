"""Sharing the cores among independent pieces of NumPy work."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from threadpoolctl import ThreadpoolController


@contextmanager
def side_by_side() -> Iterator[ThreadPoolExecutor]:
    """Yields a pool with as many threads as BLAS has, and meanwhile leaves BLAS one.

    NumPy and SciPy each have a BLAS whose threads spin while they wait. Work that alternates between the two, as
    L-BFGS does, is therefore several times slower on two threads than on one.
    """
    import_module("scipy.linalg")  # Only a library that is loaded can be limited.
    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool
