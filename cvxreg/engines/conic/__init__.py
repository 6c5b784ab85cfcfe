"""The engine that takes every built-in term: the method of multipliers, with semismooth Newton steps."""
