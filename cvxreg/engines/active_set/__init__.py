"""The exact engine for squared loss with L1, L∞, ridge, linear constraints and their budgets."""
