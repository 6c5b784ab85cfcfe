"""The work arrays come in a few bundles. These are the names of their rows."""

from typing import NamedTuple

from cvxreg.runtime.arrays import Array

LOWER, UPPER, KINK, WEIGHT, RIDGE, TILT, UNIT = range(7)  # the costs, and with those below the rows of `table`
SLOPE, LEAN, MEAN, MASS, STIFFNESS = range(7, 12)
PUSH, PULL, TABLE_ROWS = range(12, 15)  # a column's length, over and times the image's unit
EDGE, PLACE, NUMBER, ROTATED, AWAKE = range(5)  # rows of `blocks`
NOW, LEAP, LAST, BEFORE, LAST_STEP, FOLDED = range(6)  # rows of `states`, and the first three those of `images`
DEPTH = 8  # sweeps that an extrapolation looks back on

Matrix = tuple[Array, Array, Array, bool]


class Scratch(NamedTuple):
    states: Array
    images: Array
    moves: Array  # for these four, see `extrapolation`
    image_moves: Array
    steps: Array
    products: Array
    spare: Array  # for one group
    exact: Array  # an image in double precision
