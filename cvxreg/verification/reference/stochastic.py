"""Stochastic gradient descent: the least-mean-squares rule, one row or one small batch at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.summary import Summary
from cvxreg.errors import ModelError
from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import in_threads, spans
from cvxreg.verification.reference.proximal import Standardised, checked_rate, diverged

_BLOCK = 2**18  # numbers in the rows that are written out at one time
_AHEAD = 6  # blocks
_STEPS = 1_000_000  # by default, about so many rows are visited


@np.errstate(all="ignore")
def descend_stochastically(
    problem: Problem,
    *,
    batch_size: int = 1,
    learning_rate: float | None = None,
    epochs: int | None = None,
    schedule: str | None = None,
    average: bool = False,
    shuffle: bool = True,
    standardize: bool = True,
    random_state: Any = None,
) -> tuple[Array, Array, bool]:
    """The point, the objective after each epoch, and whether it is shown to be within 1e-3 of the optimum."""
    from cvxreg.verification.reference.kernels import steps

    if shuffle and isinstance(problem.data, Dense):
        problem = problem.changed(data=problem.data.row_major())
    data, loss, scaled = problem.data, problem.loss, Standardised(problem, standardize)
    if data.diagonal or isinstance(data, Summary):
        raise ModelError("SGD visits the rows of X, so it needs them in memory")
    if (schedule := schedule or ("decay" if learning_rate is None else "constant")) not in ("constant", "decay"):
        raise ModelError(f"schedule is 'constant' or 'decay'; got {schedule!r}.")
    counted = np.arange(data.n) if data.weights is None else np.flatnonzero(data.weights)
    weights, batch = None if data.weights is None else data.weights * len(counted), min(batch_size, len(counted))
    diagonal = (data.size * scaled.unit) ** 2

    def safe() -> float:
        return 1 / (scaled.curvatures[1] + float(diagonal.sum()) / batch)

    rate = safe() / 2 if learning_rate is None else checked_rate(learning_rate)
    visits = _STEPS * min(batch, 10) * min(1, 100 / data.m)
    epochs = epochs or int(np.clip(visits / len(counted), 5, 3000))
    per_epoch, generator = -(-len(counted) // batch), np.random.default_rng(random_state)
    u = scaled.proximal(np.zeros(data.m), 0.0)
    total, direction, done, averaged, history = np.zeros(data.m), np.zeros(data.m), 0, 0, []
    blocks = spans(len(counted), max(_BLOCK // data.m // batch, 1) * batch)

    whole = data.matrix() if data.n * data.m <= _BLOCK else None  # small data makes many epochs

    def written_out(picked: Array) -> tuple[Array, Array, Array]:
        rows = data.matrix(picked) if whole is None else whole[picked]
        return (
            rows.toarray() - data.lean if data.sparse else np.ascontiguousarray(rows),
            data.response[0, picked],
            np.ones(len(picked)) if weights is None else weights[picked],
        )

    worst = 1e6 * (float(data.response_size[0]) + float(np.abs(u * scaled.unit) @ data.size)) ** 2 + 1e6 * float(
        problem.penalty(scaled.point(u)[None])[0]
    )
    for epoch in range(epochs):
        order, averaging = generator.permutation(counted) if shuffle else counted, average and epoch >= epochs // 2
        # Other threads fetch rows while this one steps through them.
        for block in in_threads(written_out, [order[rows] for rows in blocks], ahead=_AHEAD):
            rates = np.full(-(-len(block[0]) // batch), rate)
            if schedule == "decay":
                left = 1 - np.arange(done, done + len(rates)) / (epochs * per_epoch)
                rates *= left * left * left
            rule = batch, rates, learning_rate is None, loss.low, loss.high, scaled.table, scaled.limits, scaled.plain
            steps(*block, scaled.unit, *rule, u, total if averaging else total[:0], direction)
            done, averaged = done + len(rates), averaged + len(rates) * averaging
        result = total / averaged if averaging else u
        objective, gradient = scaled.evaluate(result)
        history.append(objective)
        if not objective <= worst:
            raise diverged(rate, safe())

    def near_optimum(least: float, greatest: float) -> bool:
        move = scaled.proximal(result - gradient / greatest, 1 / greatest) - result
        return scaled.within(1e-3, objective, move, 1 / greatest, least)

    # The test is first tried with a curvature between the two extremes. That is easier, and needs no Gram matrix.
    middle = float((diagonal + scaled.ridge).max()) or 1.0
    return scaled.point(result), np.array(history), near_optimum(middle, middle) and near_optimum(*scaled.curvatures)
