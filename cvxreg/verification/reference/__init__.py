"""Short textbook solvers, written to be read, that cross-check the engines."""
