"""Passes over a block of a dense matrix that convert and centre each entry as they read it.

The block comes as *lines*, its contiguous runs: line i is `memory[i·lead : i·lead + length]`. Entry j of it
stands for `memory[…] − down[i] − along[j]`. One of the two centres is 0, so that this rounds only once.
Lines are taken four at a time, which shares the loads and stores of the vector that runs along them.
They come one from each quarter of the block: four steady streams suit the processor's prefetching.
"""

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel, prefetch, vector_kernel


@kernel
def _entry(line: Array, j: int, down: float, along: Array) -> float:
    """Compiled apart from the sums, whose reordering would otherwise undo the centring."""
    return (line[j] - down) - along[j]


@kernel
def _quarter(count: int) -> int:
    return (count + 3) // 4


@kernel
def _places(i: int, count: int) -> tuple[int, int, int, int]:
    """Line i of each quarter, with the last line standing in for any past the end."""
    step, last = _quarter(count), count - 1
    return i, min(i + step, last), min(i + 2 * step, last), min(i + 3 * step, last)


@kernel
def _four(memory: Array, lead: int, i: int, count: int) -> tuple[Array, Array, Array, Array]:
    a, b, c, d = _places(i, count)
    return memory[a * lead :], memory[b * lead :], memory[c * lead :], memory[d * lead :]


@kernel
def _four_of(values: Array, i: int, beyond: float) -> tuple[float, float, float, float]:
    count, step = len(values), _quarter(len(values))
    return (
        values[i],
        values[i + step] if i + step < count else beyond,
        values[i + 2 * step] if i + 2 * step < count else beyond,
        values[i + 3 * step] if i + 3 * step < count else beyond,
    )


@kernel
def _four_ones(i: int, count: int) -> tuple[float, float, float, float]:
    step = _quarter(count)
    return 1.0, 1.0 * (i + step < count), 1.0 * (i + 2 * step < count), 1.0 * (i + 3 * step < count)


@kernel
def _less(target: float, product: float, constant: float) -> float:
    """Compiled apart, like `_entry`, so that the sums are not reordered into it."""
    return target - (product + constant)


@kernel
def _put_four(out: Array, i: int, a: float, b: float, c: float, d: float) -> None:
    first, second, third, fourth = _places(i, len(out))
    out[first], out[second], out[third], out[fourth] = a, b, c, d


@vector_kernel
def dot_lines(memory: Array, lead: int, down: Array, along: Array, vector: Array, out: Array) -> None:
    """`out[i] = line i · vector`."""
    count = len(down)
    for i in range(_quarter(count)):
        a, b, c, d = _four(memory, lead, i, count)
        da, db, dc, dd = _four_of(down, i, down[count - 1])
        sa = sb = sc = sd = 0.0
        for j in range(len(along)):
            sa += _entry(a, j, da, along) * vector[j]
            sb += _entry(b, j, db, along) * vector[j]
            sc += _entry(c, j, dc, along) * vector[j]
            sd += _entry(d, j, dd, along) * vector[j]
        _put_four(out, i, sa, sb, sc, sd)


@vector_kernel
def add_lines(memory: Array, lead: int, down: Array, along: Array, factors: Array, out: Array) -> None:
    """`out += Σ factors[i] × line i`."""
    count = len(down)
    for i in range(_quarter(count)):
        a, b, c, d = _four(memory, lead, i, count)
        da, db, dc, dd = _four_of(down, i, down[count - 1])
        fa, fb, fc, fd = _four_of(factors, i, 0.0)
        for j in range(len(along) if fa != 0 or fb != 0 or fc != 0 or fd != 0 else 0):
            out[j] += (fa * _entry(a, j, da, along) + fb * _entry(b, j, db, along)) + (
                fc * _entry(c, j, dc, along) + fd * _entry(d, j, dd, along)
            )


@vector_kernel
def sweep_lines(
    memory: Array, lead: int, along: Array, coef: Array, targets: Array, weights: Array, loss: Array, out: Array
) -> tuple[float, float, float]:
    """For lines that are rows: `dot_lines`, then `add_lines` of the weighted slopes, while each row is in cache.

    `loss` holds the constant in a fitted value, and a `Loss`'s low, high and width. Empty `weights` count as 1.
    Returns the weighted sums of the loss, of its slope squared, and of its slope.
    """
    count, constant, low, high, width = len(targets), loss[0], loss[1], loss[2], loss[3]
    value = square = total = 0.0
    for i in range(_quarter(count)):
        a, b, c, d = _four(memory, lead, i, count)
        ra = rb = rc = rd = 0.0
        for j in range(len(along)):
            ra += _entry(a, j, 0.0, along) * coef[j]
            rb += _entry(b, j, 0.0, along) * coef[j]
            rc += _entry(c, j, 0.0, along) * coef[j]
            rd += _entry(d, j, 0.0, along) * coef[j]
        ya, yb, yc, yd = _four_of(targets, i, 0.0)
        ra, rb, rc, rd = (
            _less(ya, ra, constant),
            _less(yb, rb, constant),
            _less(yc, rc, constant),
            _less(yd, rd, constant),
        )
        ua, ub = min(max(ra / width, low), high), min(max(rb / width, low), high)
        uc, ud = min(max(rc / width, low), high), min(max(rd / width, low), high)
        fa, fb, fc, fd = _four_of(weights, i, 0.0) if len(weights) else _four_ones(i, count)
        fa, fb, fc, fd = fa * ua, fb * ub, fc * uc, fd * ud
        value += (fa * ra + fb * rb) + (fc * rc + fd * rd)
        square += (fa * ua + fb * ub) + (fc * uc + fd * ud)
        total += (fa + fb) + (fc + fd)
        for j in range(len(along)):
            out[j] += (fa * _entry(a, j, 0.0, along) + fb * _entry(b, j, 0.0, along)) + (
                fc * _entry(c, j, 0.0, along) + fd * _entry(d, j, 0.0, along)
            )
    return value - width / 2 * square, square, total


@vector_kernel
def column_sums(
    memory: Array, lead: int, down: Array, along: Array, by_column: bool, weights: Array, response: Array, sums: Array
) -> None:
    """Each column's `Σ s·x`, `Σ s·x·y` and `Σ s·x²`, in the three rows of `sums`, which come as zeros."""
    count, plain, cross, squares = len(down), sums[0], sums[1], sums[2]
    for i in range(_quarter(count) if by_column else 0):
        a, b, c, d = _four(memory, lead, i, count)
        da, db, dc, dd = _four_of(down, i, down[count - 1])
        pa = pb = pc = pd = ca = cb = cc = cd = qa = qb = qc = qd = 0.0
        for j in range(len(along)):
            s, sy = weights[j], weights[j] * response[j]
            xa, xb = _entry(a, j, da, along), _entry(b, j, db, along)
            xc, xd = _entry(c, j, dc, along), _entry(d, j, dd, along)
            pa, pb, pc, pd = pa + s * xa, pb + s * xb, pc + s * xc, pd + s * xd
            ca, cb, cc, cd = ca + sy * xa, cb + sy * xb, cc + sy * xc, cd + sy * xd
            qa, qb, qc, qd = qa + s * xa * xa, qb + s * xb * xb, qc + s * xc * xc, qd + s * xd * xd
        _put_four(plain, i, pa, pb, pc, pd)
        _put_four(cross, i, ca, cb, cc, cd)
        _put_four(squares, i, qa, qb, qc, qd)
    for i in range(0 if by_column else _quarter(count)):
        a, b, c, d = _four(memory, lead, i, count)
        sa, sb, sc, sd = _four_of(weights, i, 0.0)
        ya, yb, yc, yd = _four_of(response, i, 0.0)
        for j in range(len(along)):
            xa, xb = _entry(a, j, 0.0, along), _entry(b, j, 0.0, along)
            xc, xd = _entry(c, j, 0.0, along), _entry(d, j, 0.0, along)
            plain[j] += sa * xa + sb * xb + sc * xc + sd * xd
            cross[j] += sa * xa * ya + sb * xb * yb + sc * xc * yc + sd * xd * yd
            squares[j] += sa * xa * xa + sb * xb * xb + sc * xc * xc + sd * xd * xd


@kernel
def write_lines(
    memory: Array,
    lead: int,
    length: int,
    lines: Array,
    entries: Array,
    down: Array,
    along: Array,
    line_scales: Array,
    entry_scales: Array,
    out: Array,
) -> None:
    """Some lines, and of each some entries, or all if none are given. Centres and scales are of those alone."""
    for k in range(len(lines)):
        line, target, ahead = memory[lines[k] * lead :], out[k], lines[min(k + 8, len(lines) - 1)] * lead
        for j in range(0, length + 7 if length <= 256 else 0, 8):  # short lines, perhaps shuffled
            prefetch(memory, ahead + j)
        centre, scale = down[k], line_scales[k]
        for j in range(len(entries)):
            target[j] = ((line[entries[j]] - centre) - along[j]) * scale * entry_scales[j]
        for j in range(0 if len(entries) else length):
            target[j] = _entry(line, j, centre, along) * scale * entry_scales[j]
