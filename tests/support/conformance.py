"""The conformance table: kinds of data, and each model written twice, in cvxreg and by hand in CVXPY.

The CVXPY twin uses nothing of cvxreg. It is posed in standardised variables, where Clarabel is accurate.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np

import cvxreg as cr
from cvxreg import w

KINDS = [
    "plain",
    "raw units",
    "y small",
    "y large",
    "X small",
    "X large",
    "mixed scales",
    "timestamp",
    "copied",
    "constant",
    "wide",
    "weighted",
]


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    sd: np.ndarray  # of each column, or 1 for a constant one
    unit: float  # of y
    typical: np.ndarray  # the coefficients of a light ridge fit


@cache
def case(kind, seed=0):
    r = np.random.default_rng([seed, KINDS.index(kind)])
    n, p = (12, 20) if kind == "wide" else (60, 8)
    X = r.standard_normal((n, p)) + 0.7 * r.standard_normal((n, 1))
    y = X[:, :5] @ [2, -1.5, 1, 0.5, 0.3] + 0.5 * r.standard_t(3, n) + 3
    if kind == "raw units":
        X, y = X * [13, 0.5, 4, 14, 35, 300, 0.02, 1] + [48, 1.5, 26, 95, 190, 1000, 0.1, 0], 30 * y + 150
    y = y * {"y small": 1e-6, "y large": 1e6}.get(kind, 1)
    X = X * {"X small": 1e-6, "X large": 1e6, "mixed scales": np.geomspace(1e-6, 1e6, p)[r.permutation(p)]}.get(kind, 1)
    if kind == "timestamp":
        X[:, 0] = 1.7e9 + 3600 * X[:, 0]
    if kind == "copied":
        X[:, 5], X[:, 6] = X[:, 0], X[:, 1] + X[:, 2]
    if kind == "constant":
        X[:, 3] = 0.1
    sd = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    Z = (X - X.mean(axis=0)) / sd
    typical = np.linalg.solve(Z.T @ Z + np.eye(p), Z.T @ (y - y.mean())) / sd
    return Case(X, y, r.integers(0, 4, n).astype(float) if kind == "weighted" else None, sd, y.std(), typical)


def _groups(p):
    return np.arange(p) // 3


LOSSES = {
    "squared": (lambda c: cr.squared(), lambda r: cp.square(r) / 2, 2),
    "huber": (lambda c: cr.huber(0.2 * c.unit), lambda r: cp.huber(r, 0.2) / 2, 2),
    "quantile": (lambda c: cr.quantile(0.3), lambda r: cp.maximum(0.3 * r, -0.7 * r), 1),
}

# name: (in cvxreg, in CVXPY, degree)
PENALTIES = {
    "l1": (lambda p: cr.l1(w), cp.norm1, 1),
    "ridge": (lambda p: cr.ridge(w), lambda v: cp.sum_squares(v) / 2, 2),
    "fused": (lambda p: cr.l1(w.diff()), lambda v: cp.norm1(cp.diff(v)), 1),
    "smooth": (lambda p: cr.ridge(w.diff(2)), lambda v: cp.sum_squares(cp.diff(v, 2)) / 2, 2),
    "linf": (lambda p: cr.linf(w), cp.norm_inf, 1),
    "norm2": (lambda p: cr.norm2(w), cp.norm2, 1),
    "groups": (
        lambda p: cr.group_l2(w, by=_groups(p)),
        lambda v: sum(np.sqrt(v[k : k + 3].size) * cp.norm2(v[k : k + 3]) for k in range(0, v.size, 3)),
        1,
    ),
    "overlap": (
        lambda p: cr.norm2(w[:5]) + cr.norm2(w[3:]) + cr.l1(w),
        lambda v: cp.norm2(v[:5]) + cp.norm2(v[3:]) + cp.norm1(v),
        1,
    ),
}

# name: the same constraints on `w` and on a CVXPY vector, given typical coefficients `t`
CONSTRAINTS = {
    "free": (lambda t: [], lambda v, t: []),
    "signs": (lambda t: [w >= 0], lambda v, t: [v >= 0]),
    "box": (lambda t: [w.between(-abs(t) / 2, abs(t) / 2)], lambda v, t: [v >= -abs(t) / 2, v <= abs(t) / 2]),
    "simplex": (lambda t: [cr.simplex(w)], lambda v, t: [v >= 0, cp.sum(v) == 1]),
    "zero sum": (lambda t: [w.sum() == 0], lambda v, t: [cp.sum(v) == 0]),
    "ordered": (lambda t: [w.diff() <= 0], lambda v, t: [cp.diff(v) <= 0]),
    "mixed": (
        lambda t: [w[0] + w[1] <= t[0] / 2 + t[1], w[2] == t[2] / 3, w[4:] >= 0],
        lambda v, t: [v[0] + v[1] <= t[0] / 2 + t[1], v[2] == t[2] / 3, v[4:] >= 0],
    ),
}

SQUARED_MODELS = [("squared", penalty, "penalty", rule) for penalty in (None, "l1", "ridge") for rule in CONSTRAINTS]
FAMILY_MODELS = [
    (loss, penalty, role, "free") for loss in LOSSES for penalty in PENALTIES for role in ("penalty", "budget")
]
MIXED_MODELS = [
    (loss, penalty, role, rule)
    for loss, penalty, role, rule in [
        ("huber", None, "penalty", "simplex"),
        ("huber", "l1", "penalty", "ordered"),
        ("quantile", None, "penalty", "free"),
        ("quantile", "l1", "penalty", "zero sum"),
        ("squared", "groups", "penalty", "signs"),
        ("squared", "l1", "budget", "zero sum"),
        ("squared", "norm2", "budget", "box"),
        ("quantile", "groups", "penalty", "mixed"),
    ]
]
MODELS = list(dict.fromkeys(SQUARED_MODELS + FAMILY_MODELS + MIXED_MODELS))


class Twins:
    """One model on one case: `model` for cvxreg, and an independent judge of any answer."""

    def __init__(self, spec, c):
        loss, penalty, role, rule = spec
        self.case, (n, p), (ours, theirs, degree) = c, c.X.shape, LOSSES[loss]
        self._u, self._b = cp.Variable(p), cp.Variable()
        self._size = np.minimum(c.unit / c.sd, 1.0) if rule == "simplex" else c.unit / c.sd
        v = cp.multiply(self._size, self._u)
        weights = np.ones(n) if c.weights is None else c.weights
        self._residual = (
            (c.y - c.y.mean()) / c.unit - ((c.X - c.X.mean(axis=0)) * self._size / c.unit) @ self._u - self._b
        )
        self.scale = c.unit**degree
        objective, hand = ours(c), weights / weights.sum() @ theirs(self._residual)
        constraints, self._rules = CONSTRAINTS[rule][0](c.typical), CONSTRAINTS[rule][1](v, c.typical)
        if penalty:
            written, function, power = PENALTIES[penalty]
            size = function(cp.Constant(c.typical)).value ** (1 / power)
            term = function(v / size)  # 1 at the typical coefficients
            if role == "penalty":
                objective, hand = objective + 0.1 * self.scale / size**power * written(p), hand + 0.1 * term
            else:
                constraints, self._rules = [*constraints, written(p) <= 0.4 * size**power], [*self._rules, term <= 0.4]
        self.model, self._hand = cr.Model(objective, constraints), hand
        self.optimum = self._solve()

    def _solve(self):
        """The best feasible objective that Clarabel finds, or None if it finds no feasible point."""
        best = None
        rules = [type(rule)(*(side / self._row_size(rule) for side in rule.args)) for rule in self._rules]
        for factor in (1.0, 1 / max(float(np.abs(self._size * self.case.sd).max() / self.case.unit), 1e-300) ** 2):
            problem = cp.Problem(cp.Minimize(self._hand * factor), rules)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
            except cp.SolverError:
                continue
            if self._u.value is not None and self._violation(1e-2) <= 1e-9:
                best = min(best or np.inf, float(self._hand.value))
            if best is not None and factor == 1 and problem.status == cp.OPTIMAL:
                break
        return best

    def _row_size(self, rule):
        """The size of each row's largest term when all variables are 1."""
        sizes = []
        for point in np.eye(self._u.size):
            self._u.value = point
            moved = rule.expr.value
            self._u.value = 0 * point
            sizes.append(np.abs(moved - rule.expr.value))
        return np.maximum(np.max(sizes, axis=0), 1e-300) if rule.expr.is_affine() else 1.0

    def _violation(self, floor):
        """Relative to each row's terms at the current point, with `floor` for variables near 0."""
        point, worst = self._u.value.copy(), 0.0
        for rule in self._rules:
            over, here, terms = np.asarray(rule.violation()), rule.expr.value, 1e-300
            for j in range(len(point)):
                self._u.value = point + np.eye(len(point))[j] * (abs(point[j]) + floor)
                terms = terms + np.abs(rule.expr.value - here)
            self._u.value = point
            worst = max(worst, float(np.max(over / terms)))
        return worst

    def fault(self, fit):
        """What is wrong with this fit, or None."""
        c = self.case
        self._u.value = fit.coef / self._size
        self._b.value = (fit.intercept + c.X.mean(axis=0) @ fit.coef - c.y.mean()) / c.unit
        objective = float(self._hand.value)
        slack = 1e-7 * max(objective, 1e-5)
        if (violation := self._violation(1e-6)) > 1e-9:
            return f"violates a constraint by {violation:.1e}"
        if abs(fit.objective / self.scale - objective) > slack:
            return f"reports {fit.objective / self.scale} for an objective of {objective}"
        if self.optimum is not None and objective > self.optimum + slack:
            return f"has objective {objective}, above {self.optimum}"
        return None

    def matches(self, fit):
        """Whether the twin's own optimum is as low as this fit's."""
        return self.optimum is not None and self.optimum <= fit.objective / self.scale + 1e-5 * max(self.optimum, 1e-5)


@cache
def twins(spec, kind, seed=0):
    return Twins(spec, case(kind, seed))
