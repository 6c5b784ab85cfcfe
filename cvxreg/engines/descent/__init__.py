"""Block coordinate descent, for large supports and for groups."""
