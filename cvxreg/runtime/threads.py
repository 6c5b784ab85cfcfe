"""Work spread over threads, with BLAS held to one thread each so that cores are not oversubscribed."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside = threading.local()
_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def cores() -> int:
    """As many threads as BLAS was allowed, which honours OMP_NUM_THREADS and CPU affinity."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is global, so the last holder to leave lifts it."""
    with _lock:
        cores()
        _holders.append(_holders[0] if _holders else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None) -> Iterator[Result]:
    """`map(work, items)`, in order. Calls made from inside a worker run serially."""
    if len(items) == 1 or getattr(_inside, "worker", False):
        yield from map(work, items)
        return

    def run(item: Item) -> Result:
        _inside.worker = True
        return work(item)

    with serial_blas():
        yield from _pool(cores() if n_jobs is None or n_jobs < 0 else n_jobs, os.getpid()).map(run, items)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept for reuse, since starting threads costs more than a small pass. A forked child gets its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="cvxreg-pool")


def spans(count: int, length: int) -> list[slice]:
    """`range(count)` cut into slices of at most `length`."""
    return [slice(start, min(start + length, count)) for start in range(0, count, max(length, 1))]
