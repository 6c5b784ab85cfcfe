"""The convex functions that penalties and budgets are made of: one file each, and one line here."""

from collections.abc import Callable

from cvxreg.problem.atoms.base import Atom
from cvxreg.problem.atoms.custom import Custom
from cvxreg.problem.atoms.groups import Groups
from cvxreg.problem.atoms.l1 import L1
from cvxreg.problem.atoms.linf import Linf
from cvxreg.problem.atoms.ridge import Ridge

# Each takes the number of entries, each entry's group (or None), and the user's function (or None).
ATOMS: dict[str, Callable[..., Atom]] = {
    "l1": lambda count, group, function: L1(),
    "ridge": lambda count, group, function: Ridge(),
    "linf": lambda count, group, function: Linf(count),
    "norm2": lambda count, group, function: Groups.single(count),
    "group_l2": lambda count, group, function: Groups.by_size(group),
    "custom": lambda count, group, function: Custom(function, count),
}

__all__ = ["ATOMS", "L1", "Atom", "Custom", "Groups", "Linf", "Ridge"]
