"""Work spread over threads, with BLAS held to one thread each so that cores are not oversubscribed."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS = 8  # fixed, so that sums are taken in the same order on any number of cores
_LARGE_FACTOR = 1500

_inside = threading.local()
_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def cores() -> int:
    """As many threads as BLAS was allowed, which honours OMP_NUM_THREADS and CPU affinity."""
    return max((library.num_threads for library in _blas()), default=1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is global, so the last holder to leave lifts it.

    Idle BLAS threads spin for some time, and NumPy and SciPy each have their own. So one small threaded
    product slows everything that follows it.
    """
    with _lock:
        cores()
        _holders.append(_holders[0] if _holders else _set_threads([1] * len(_blas())))
    try:
        yield
    finally:
        with _lock:
            before = _holders.pop()
            if not _holders:
                _set_threads(before)


def blas_for_factor(order: int) -> AbstractContextManager[None]:
    """Give BLAS its threads back for a factorisation that is large enough to repay their spinning."""
    return _hold_lifted() if order > _LARGE_FACTOR and not getattr(_inside, "worker", False) else nullcontext()


@contextmanager
def _hold_lifted() -> Iterator[None]:
    with _lock:
        if _holders:
            _set_threads(_holders[0])
    try:
        yield
    finally:
        with _lock:
            if _holders:
                _set_threads([1] * len(_blas()))


def _set_threads(counts: list[int]) -> list[int]:
    before = [library.num_threads for library in _blas()]
    for library, count in zip(_blas(), counts):
        library.set_num_threads(count)
    return before


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None, ahead: int | None = None
) -> Iterator[Result]:
    """`map(work, items)`, in order, at most `ahead` of the reader. Calls made from inside a worker run serially."""
    if len(items) == 1 or getattr(_inside, "worker", False):
        yield from map(work, items)
        return
    pool = _pool(cores() if n_jobs is None or n_jobs < 0 else n_jobs, os.getpid())
    started: deque[Future[Result]] = deque()
    with serial_blas():
        try:
            for item in items:
                started.append(pool.submit(work, item))
                if ahead and len(started) > ahead:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            for future in started:
                future.cancel()


def shared_out(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The same for the pieces of one short pass: this thread takes part, and never waits for another to wake."""
    if len(items) == 1 or getattr(_inside, "worker", False):
        return list(map(work, items))
    waiting, results, handling = enumerate(items), dict[int, Result](), np.geterr()

    def drain() -> None:
        with np.errstate(**handling):  # which is set for each thread
            for number, item in waiting:
                results[number] = work(item)

    with serial_blas():
        helpers = [_pool(cores(), os.getpid()).submit(drain) for _ in range(min(cores(), len(items)) - 1)]
        _inside.worker = True
        try:
            drain()
        finally:
            _inside.worker = False
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(items))]


def tasks_of(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[span] for span in spans(len(items), -(-len(items) // _TASKS))]


def summed(work: Callable[[Item], tuple[Any, ...]], items: Sequence[Item], *, alone: bool = False) -> tuple[Any, ...]:
    """The sums of the arrays that `work` returns for each item, in threads unless `alone`."""
    if len(items) == 1:
        return work(items[0])

    def add_up(parts: Iterator[tuple[Any, ...]]) -> tuple[Any, ...]:
        totals = next(parts)
        for part in parts:
            for total, value in zip(totals, part):
                total += value
        return totals

    if alone:
        return add_up(map(work, items))
    return add_up(iter(shared_out(lambda task: add_up(map(work, task)), tasks_of(items))))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept for reuse, since starting threads costs more than a small pass. A forked child gets its own."""
    return ThreadPoolExecutor(threads, "cvxreg-pool", setattr, (_inside, "worker", True))


def spans(count: int, length: int) -> list[slice]:
    """`range(count)` cut into slices of at most `length`."""
    return [slice(start, min(start + length, count)) for start in range(0, count, max(length, 1))]


def even_spans(count: int, length: int) -> list[slice]:
    """The same in one slice, or in an even number of about equal ones, which threads can share fairly."""
    return [slice(0, count)] if count <= length else spans(count, -(-count // (2 * -(-count // (2 * length)))))
