"""The work arrays come in a few bundles. These are the names of their rows."""

from cvxreg.runtime.arrays import Array

LOWER, UPPER, KINK, WEIGHT, SLOPE, RIDGE = range(6)  # `costs`, by variable

# `work`
VALUE, SIDE, BEND, BROKEN, GRADIENT = range(5)  # by variable; BEND is the kink, moved within the bounds
MOVE, CURVED, PENDING = range(5, 8)  # by coefficient; PENDING is the move that GRADIENT has yet to take in
DESCENT, SCORE, FLATNESS = range(8, 11)  # by independent variable
STEP, AIM, SPARE = range(11, 14)  # by free variable; the Newton step solves factor·STEP = AIM
RATE, BULK, FORCE = range(14, 17)  # by dependent variable
ROW_SIZE, IMAGE, WORK_ROWS = range(17, 20)

INDEPENDENT, DEPENDENT, FREE, STATE, KEPT, EVERY, INDEX_ROWS = range(7)  # `index`; EVERY counts from 0
RESTING, MOVING, SKIPPED = range(3)  # states of an independent variable

STATUS, LEAST_FLATNESS, GRAZING = range(3)  # a member's report
SOLVED, INFEASIBLE, STOPPED = range(3)

PANEL = 32  # variables that are freed together, at most

Hessian = tuple[Array, bool, Array, Array]
"""(matrix, is_root, ridge, lengths). It is `matrix`, or `matrix·matrix'` for a root, plus a diagonal of `ridge`."""
Tableau = tuple[Array, Array]
"""(rates, pattern), each with a line for each independent variable; see `tableau.mark`."""
