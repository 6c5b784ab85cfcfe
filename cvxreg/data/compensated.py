"""Products in twice the working precision, for the last digits of ill-conditioned problems.

A value is held as high + low. Dekker's product and Knuth's sum give each operation's exact error.
"""

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel


@kernel
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b."""
    a_high, b_high = 134217729.0 * a, 134217729.0 * b  # 2^27 + 1 splits 53 bits in halves
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total = high + product
    part = total - high
    return total, low + error + ((high - (total - part)) + (product - part))


@kernel
def add_product(
    starts: Array, columns: Array, values: Array, vector: Array, high: Array, low: Array, transposed: bool
) -> None:
    """(high + low) += M·vector, or M'·vector, for M in compressed rows."""
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            into, source = (columns[entry], i) if transposed else (i, columns[entry])
            high[into], low[into] = _add_product(high[into], low[into], values[entry], vector[source])
