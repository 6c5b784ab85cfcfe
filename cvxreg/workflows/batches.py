"""Running the pieces of a batch: in threads where that pays, with a progress bar where someone is watching."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from cvxreg.runtime.threads import in_threads
from cvxreg.workflows.options import Options

Item = TypeVar("Item")
Result = TypeVar("Result")


def collect(results: Iterable[Result], count: int, label: str, options: Options) -> list[Result]:
    """By default the bar appears after a second, on a terminal or in a notebook."""
    watched = getattr(sys.stderr, "isatty", bool)() or "ipykernel" in sys.modules
    try:
        if not (watched and count > 1 if options.progress is None else options.progress):
            return list(results)
        from tqdm import tqdm

        return list(tqdm(results, desc=label, total=count, leave=False, delay=0 if options.progress else 1))
    except KeyboardInterrupt:
        options.clock.cancel()  # stops the other threads' kernels too
        raise


def run_all(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, options: Options, *, heavy: bool
) -> list[Result]:
    """Light items spend their time in Python, where threads would only contend, so by default they get one."""
    return collect(in_threads(work, items, options.n_jobs or (None if heavy else 1)), len(items), label, options)
