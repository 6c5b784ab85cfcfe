"""The loops of a working set: checking the variables outside it, and renewing its Gram matrix."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel


@vector_kernel
def descents(
    gradients: Array,
    values: Array,
    lower: Array,
    upper: Array,
    kink: Array,
    weight: Array,
    sizes: Array,
    inside: Array,
    allowances: Array,
    steepest: Array,
    wrong: Array,
) -> None:
    """How steeply each variable outside the working set could descend, at best over the members.

    A negative value says how close it is to that. `wrong` counts, by member, those that really could.
    """
    for member in range(len(gradients)):
        lows, highs, weights = lower[member % len(lower)], upper[member % len(upper)], weight[member % len(weight)]
        gradient, count, allowance = gradients[member], 0, allowances[member % len(allowances)]
        for j in range(len(values)):
            up = (
                -gradient[j] - (weights[j] if values[j] >= kink[j] else -weights[j])
                if values[j] < highs[j]
                else -np.inf
            )
            down = (
                gradient[j] + (weights[j] if values[j] > kink[j] else -weights[j]) if values[j] > lows[j] else -np.inf
            )
            descent = -np.inf if inside[j] else (max(up, down) - 2e-14 * abs(gradient[j])) / sizes[j] - allowance
            steepest[j] = max(steepest[j], descent)
            count += descent > 0
        wrong[member] = count


@vector_kernel
def merge_gram(old: Array, slots: Array, new: Array, products: Array, first: int, rows: Array) -> None:
    """Rows of a Gram matrix, from `first` on. `products` has the rows of the `new` columns.

    Any other column stands at its slot in `old`. Column `new[t]` has the slot `−1 − t`.
    """
    for i in range(len(rows)):
        row, slot = rows[i], slots[first + i]
        if slot < 0:
            for j in range(len(slots)):
                row[j] = products[-1 - slot, j]
        else:
            for j in range(len(slots)):
                row[j] = old[slot, np.uint64(max(slots[j], 0))]
            for t in range(len(new)):
                row[np.uint64(new[t])] = products[t, first + i]
