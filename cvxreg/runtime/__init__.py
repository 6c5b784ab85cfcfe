"""Plumbing that knows nothing of regression: types, compilation, threads, time and memory limits."""
