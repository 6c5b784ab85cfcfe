"""Quantile loss: an exact solve on the rows whose sign is in doubt, and on the columns that an L1 penalty lets in."""
