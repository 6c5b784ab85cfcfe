"""The rules of a race.

Every contestant gets the same data in the same run. A peer runs at the loosest of its settings that comes
within 1e-6 (relative) of the best objective at every point, with the constraints held to 1e-6. cvxreg runs
through its public call, checks and certificate included. Each time is the best of a few, after a warm-up.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ACCURACY = 1e-6


class Missing(Exception):
    """The peer is not installed."""


@dataclass
class Timed:
    """An answer from another process, with the time that it measured itself."""

    answer: Any
    seconds: float


@dataclass
class Peer:
    name: str
    run: Callable[[Any], Any]
    settings: Sequence[Any] = (None,)  # loosest first
    target: float = 2.0  # the ratio that cvxreg aims for


@dataclass
class Job:
    title: str
    ours: Callable[[float], Any]  # takes `tol`
    objective: Callable[[Any], Any]  # of an answer, at each of its points; inf where a constraint is broken
    peers: list[Peer] = field(default_factory=list)


def timed(run, budget=1.0, most=200):
    """The answer, and the least time of up to `most` runs: at least 3 unless one takes over 15 seconds."""
    times = []
    time.sleep(0.15)  # lets the previous contestant's BLAS threads go idle
    while len(times) < most and (sum(times) < budget or (len(times) < 3 and min(times) < 15)):
        began = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - began)
        if isinstance(answer, Timed):
            return answer.answer, answer.seconds
    return answer, min(times)


def _race_peer(job, peer, best, most):
    row = {"peer": peer.name, "target": peer.target}
    for setting in peer.settings:
        try:
            began = time.perf_counter()
            answer = peer.run(setting)
            seconds = time.perf_counter() - began
        except (Missing, ImportError) as error:
            return row | {"missing": str(error)}
        foreign = isinstance(answer, Timed)
        answer, seconds = (answer.answer, answer.seconds) if foreign else (answer, seconds)
        excess = float(np.max((job.objective(answer) - best) / np.abs(best)))
        if excess <= ACCURACY:
            break
    if not foreign and (seconds < 20 or len(peer.settings) > 1):  # a first call may have compiled something
        seconds = min(seconds, timed(lambda: peer.run(setting), most=most)[1])
    return row | {"seconds": seconds, "setting": setting, "excess": excess, "accurate": excess <= ACCURACY}


def race(job, peers=True, most=200):
    job.ours(ACCURACY)
    _, loose = timed(lambda: job.ours(ACCURACY), most=most)
    answer, default = timed(lambda: job.ours(1e-8), most=most)
    best = job.objective(answer)
    rows = [_race_peer(job, peer, best, most) for peer in job.peers if peers]
    if beaten := [row["peer"] for row in rows if row.get("excess", 0) < -1e-4]:
        raise AssertionError(f"{job.title}: {beaten} found a lower objective than the certified one")
    return {"job": job.title, "seconds": loose, "default": default, "peers": rows}
