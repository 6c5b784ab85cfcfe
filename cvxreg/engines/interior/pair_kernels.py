"""The algebra of the complementary pairs, with Nesterov and Todd's scaling for those that are cones.

The first `edges[0]` slots are scalars. Cone g has the slots from `edges[g]` to `edges[g + 1]`: a head, which is at
least the length of the rest. A change in `room` moves `push` by `−W²` times it. For a scalar, `W²` is its `ratio`.
For a cone it is `ratio·(2·w·w' − J)`, where `J = diag(1, −1, …, −1)`, `w'Jw = 1`, and `w` is held in `axis`.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel


@kernel
def _tails(a: Array, b: Array, head: int, stop: int) -> float:
    total = 0.0
    for k in range(head + 1, stop):
        total += a[k] * b[k]
    return total


@kernel
def _determinant(a: Array, head: int, stop: int) -> float:
    length = np.sqrt(_tails(a, a, head, stop))
    return max(a[head] - length, 1e-16 * a[head]) * (a[head] + length)


@kernel
def scale(slots: tuple[Array, ...], room: Array, push: Array, scaling: tuple[Array, ...]) -> None:
    """Fill in `W²`, and what follows from it for each row: its `softness`, `bend` and `drag`.

    A unit rise in a budget's price would drag each of its multipliers that far at no change in its row, and widen
    each room by `slip`. `give` is each budget's own softness. Eliminating the drag first avoids cancellation.
    """
    edges, row, sign, widening, owner = slots
    ratio, axis, slip, softness, bend, drag, give = scaling
    for k in range(edges[0]):
        ratio[k] = push[k] / room[k]
        softness[row[k]] += ratio[k]
        drag[row[k]] += sign[k] * ratio[k] * widening[k]
    for k in range(len(drag) if len(give) > 1 else 0):
        drag[k] /= softness[k] + 1e-300
    for k in range(edges[0] if len(give) > 1 else 0):
        slip[k] = widening[k] - sign[k] * drag[row[k]]
        give[owner[k]] += ratio[k] * slip[k] ** 2
    for g in range(len(edges) - 1):
        head, stop = edges[g], edges[g + 1]
        of_push, of_room = np.sqrt(_determinant(push, head, stop)), np.sqrt(_determinant(room, head, stop))
        inner = (push[head] * room[head] + _tails(push, room, head, stop)) / (of_push * of_room)
        norm, size = np.sqrt(2 * (1 + max(inner, 1.0))), of_push / of_room
        for k in range(head + 1, stop):
            axis[k] = (push[k] / of_push - room[k] / of_room) / norm
        square = _tails(axis, axis, head, stop)
        axis[head], ratio[head], stretch = np.sqrt(1 + square), size, 1 + 2 * square
        slip[head] = widening[head]
        give[owner[head]] += widening[head] ** 2 * size / stretch
        for k in range(head + 1, stop):
            softness[row[k]], bend[row[k]] = size, axis[k] * np.sqrt(2 / stretch)
            drag[row[k]] = 2 * axis[head] * widening[head] * axis[k] / stretch
            slip[k] = -drag[row[k]]


@kernel
def _reach(a: Array, change: Array, head: int, stop: int) -> float:
    """One over the longest step that stays in the cone, or at most 0 if all do."""
    root = np.sqrt(_determinant(a, head, stop))
    along = (a[head] * change[head] - _tails(a, change, head, stop)) / root
    share, square = (along + change[head]) / (a[head] + root), 0.0
    for k in range(head + 1, stop):
        square += (change[k] - share * a[k]) ** 2
    return (np.sqrt(square) - along) / root


@kernel
def move(
    slots: tuple[Array, ...],
    pairs: Array,
    scaling: tuple[Array, ...],
    aim: Array,
    step: tuple[Array, ...],
    moves: Array,
) -> float:
    """The `moves` of room and push. Returns one over the longest step that keeps them all in their cones.

    `step` has the changes in the multipliers, beyond their drag, and in the prices; and the groups' rows after it.
    A cone's push is read from those rows, since `W²` would magnify the rounding in its room.
    """
    (edges, row, sign, _, owner), (ratio, axis, slip), (dv, prices, reached) = slots, scaling[:3], step
    room, push, d_room, d_push, most = pairs[0], pairs[1], moves[0], moves[1], 0.0
    for k in range(len(room)):
        d_room[k] = slip[k] * prices[owner[k]] - sign[k] * dv[min(row[k], len(dv) - 1)]
    for k in range(edges[0]):
        d_push[k] = aim[k] - push[k] - ratio[k] * d_room[k]
        most = max(most, -d_room[k] / room[k], -d_push[k] / push[k])
    for g in range(len(edges) - 1):
        head, stop, along = edges[g], edges[g + 1], 0.0
        for k in range(head + 1, stop):
            value = reached[row[k] + len(reached) - len(dv)]
            d_push[k], along = value - push[k], along + axis[k] * (value - aim[k])
        rise = 2 * axis[head] * along - ratio[head] * d_room[head]
        d_push[head] = aim[head] - push[head] + rise / (2 * axis[head] ** 2 - 1)
        most = max(most, _reach(room, d_room, head, stop), _reach(push, d_push, head, stop))
    return most


@kernel
def _stretched(axis: Array, side: float, factor: float, a: Array, out: Array, head: int, stop: int) -> None:
    """`factor` times the root of `2·w·w' − J`, or with `side` −1 its inverse, times `a`."""
    inner, first = side * _tails(axis, a, head, stop), a[head]
    out[head] = factor * (axis[head] * first + inner)
    for k in range(head + 1, stop):
        out[k] = factor * (a[k] + side * axis[k] * (first + inner / (1 + axis[head])))


@kernel
def correct(edges: Array, room: Array, scaling: tuple[Array, ...], moves: Array, target: float, aim: Array) -> None:
    """The `aim` for `push` that makes each pair's product `target`, to second order in the `moves`. It spoils those."""
    ratio, axis, d_room, d_push = scaling[0], scaling[1], moves[0], moves[1]
    for k in range(edges[0]):
        aim[k] = (target - d_room[k] * d_push[k]) / room[k]
    for g in range(len(edges) - 1):
        head, stop = edges[g], edges[g + 1]
        root = np.sqrt(ratio[head])
        _stretched(axis, 1.0, root, d_room, d_room, head, stop)
        _stretched(axis, -1.0, 1 / root, d_push, d_push, head, stop)
        _stretched(axis, 1.0, root, room, aim, head, stop)  # where room and push meet, once scaled
        first = target - d_room[head] * d_push[head] - _tails(d_room, d_push, head, stop)
        for k in range(head + 1, stop):
            d_room[k] = -(d_room[head] * d_push[k] + d_push[head] * d_room[k])
        # Divide by the meeting point, in the cone's own product.
        first = (aim[head] * first - _tails(aim, d_room, head, stop)) / (ratio[head] * _determinant(room, head, stop))
        for k in range(head + 1, stop):
            aim[k] = (d_room[k] - first * aim[k]) / aim[head]
        aim[head] = first
        _stretched(axis, 1.0, root, aim, aim, head, stop)
