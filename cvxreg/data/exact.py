"""Exactly rounded sums of products, for an intercept that is the small difference of large terms."""

import math

import numpy as np

from cvxreg.runtime.arrays import Array


def _halves(values: Array) -> tuple[Array, Array]:
    mantissa, exponent = np.frexp(values)
    high = np.ldexp(np.round(np.ldexp(mantissa, 26)), exponent - 26)
    return high, values - high


def exact_sum(a: Array, b: Array, *others: float) -> tuple[float, float]:
    """`a·b + Σ others` as high + low. Products of 26-bit halves are exact, and so is `fsum`."""
    used = np.flatnonzero(b)
    terms = [*others, *np.concatenate([u * v for u in _halves(a[used]) for v in _halves(b[used])]).tolist()]
    high = math.fsum(terms)
    return high, math.fsum([*terms, -high])
