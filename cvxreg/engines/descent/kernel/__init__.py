"""Sweeps of exact or nearly exact minimisation over one block of coefficients at a time, with extrapolation.

The smooth part is `slope·Δ + ‖(M − ones·lean')·(length·Δ)‖²/2`, for columns `M` of about unit length. They
come compressed: `(starts, rows, values)`, with no row indices if they are dense. An *image* is `M·(length·Δ)`,
followed by the products of `length·Δ` with `lean` and with the columns' means. With a fourth part that is true,
the columns are those of `M'M` instead, and an image is its product.

Sweeps keep the image in single precision, which doubles their speed. It is held in a unit that keeps it within
range, and is folded into `slope` whenever it has grown large against the forces that remain.
"""
