"""The CVXPY route: OSQP, ECOS and Clarabel on a scaled statement, and then a native polish."""
