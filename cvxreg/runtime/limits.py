"""Limits on time and memory."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import numpy as np

from cvxreg.errors import DataError

Result = TypeVar("Result")

KERNEL_CALL = 2e5  # the effort of the Python around one
_ENDLESS = 2**62


class Clock:
    """The time left to one call, and the effort left to one attempt. Python loops poll `expired`.

    Kernels poll `stop[0]`, and take their effort from `stop[1]`. Effort is in nanoseconds, but estimated from counts
    of operations, so that a fit takes the same course on any machine.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds
        self.stop = np.array([0, _ENDLESS])
        self._of_call = self.stop

    def allowing(self, effort: float) -> Clock:
        """A clock that also runs out with this effort."""
        other = Clock()
        other._end, other._of_call, other.stop[1] = self._end, self._of_call, min(effort, _ENDLESS)
        return other

    def spend(self, effort: float) -> None:
        self.stop[1] -= int(effort)

    @property
    def effort(self) -> int:
        return int(self.stop[1])

    @property
    def remaining(self) -> float:
        return 0.0 if self._of_call[0] or self.stop[1] < 0 else max(self._end - time.monotonic(), 0.0)

    @property
    def expired(self) -> bool:
        return self.remaining == 0

    def cancel(self) -> None:
        """End the whole call."""
        self.stop[0] = self._of_call[0] = 1

    def run(self, work: Callable[[], Result], *, quick: bool) -> Result:
        """`watch`, unless the work ends too soon to be worth another thread."""
        return work() if quick else self.watch(work)

    def watch(self, work: Callable[[], Result], *, abandon: bool = False) -> Result:
        """Run compiled code in a thread, so that this one can hear Ctrl-C and see time run out.

        Code that does not poll `stop` is left to finish by itself, with `abandon`, and TimeoutError is raised.
        """
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            while not wait([future], timeout=0.02).done:
                if self.expired:
                    self.stop[0] = 1
                    if abandon:
                        raise TimeoutError
        except KeyboardInterrupt:
            self.cancel()
            raise
        return future.result()


def _free_bytes() -> int:
    import psutil

    return psutil.virtual_memory().available


def has_room(numbers: float) -> bool:
    """For so many float64 numbers."""
    return numbers < 2**24 or 8 * numbers <= _free_bytes()


def require_memory(numbers: float, what: str, fix: str) -> None:
    """Refuse, before anything is allocated, to hold more than there is room for."""
    if not has_room(numbers):
        raise DataError(
            f"{what} needs about {8 * numbers / 1e9:,.1f} GB of memory and {_free_bytes() / 1e9:,.1f} GB is free. {fix}"
        )
