"""Races against peers (`python -m benchmarks`), growth of every call (`.growth`), and large data (`.streaming`)."""
