"""A primal active-set method for a convex quadratic plus piecewise linear costs.

There are m coefficients and k row values `offset + A·x`. Each of these m + k variables has a cost
`weight·|v − kink| + slope·v` on `[lower, upper]`. At any time m of them are *independent*; the tableau
holds the rates at which the other k, the *dependents*, follow. An independent variable either rests, as a
rule on a breakpoint, or is *free*, and `factor` is the Cholesky factor of the curvature along the free ones.

Each step is a Newton step on the free variables. Once they have settled, the resting variables with the
steepest descent are freed. A step that meets a breakpoint passes it if that still descends. Otherwise the
variable comes to rest there, after swapping places with a free one if it was dependent. Swaps are Gaussian
elimination on the variable of least curvature, so rows that tie columns of very different scale stay accurate.
"""
