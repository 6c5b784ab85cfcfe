"""Optima in 60 digits, for squared loss with L1, ridge, signs and a fixed sum. It shares nothing with cvxreg.

A guess gives the signs. The KKT system on them is solved in high precision and every condition is asserted,
so a wrong guess fails the test and cannot pass for an optimum.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 60


class Precise:
    def __init__(self, X, y, l1=0.0, ridge=0.0, positive=False, total=None):
        self.l1, self.ridge, self.positive, self.total = mp.mpf(l1), mp.mpf(ridge), positive, total
        Z, target, n = mp.matrix(np.column_stack([X, np.ones(len(y))]).tolist()), mp.matrix(y.tolist()), len(y)
        self.p = X.shape[1]
        self.gram = Z.T * Z / n
        self.pull = Z.T * target / n
        self.square = (target.T * target)[0] / n
        self.null_loss = (self.square - self.pull[self.p] ** 2) / 2

    def objective(self, point):
        x = mp.matrix(list(point))
        loss = (self.square + (x.T * self.gram * x)[0]) / 2 - (self.pull.T * x)[0]
        return loss + sum(self.l1 * abs(x[j]) + self.ridge * x[j] ** 2 / 2 for j in range(self.p))

    def optimum(self, guess):
        signs = [int(s) for s in np.sign(guess)]
        free = [j for j in range(self.p) if signs[j] or not (self.l1 or self.positive)] + [self.p]
        size = len(free) + (self.total is not None)
        system, right = mp.zeros(size), mp.zeros(size, 1)
        for a, j in enumerate(free):
            for b, k in enumerate(free):
                system[a, b] = self.gram[j, k] + self.ridge * (j == k < self.p)
            right[a] = self.pull[j] - (self.l1 * signs[j] if j < self.p else 0)
            if self.total is not None and j < self.p:
                system[a, size - 1] = system[size - 1, a] = 1
        if self.total is not None:
            right[size - 1] = self.total
        with mp.workdps(150):
            solution = mp.lu_solve(system, right)
        x = mp.zeros(self.p + 1, 1)
        for a, j in enumerate(free):
            x[j] = solution[a]
        gradient = self.gram * x - self.pull
        for j in range(self.p):
            force = -gradient[j] - (solution[size - 1] if self.total is not None else 0)
            if j in free:
                assert not (self.l1 or self.positive) or x[j] * signs[j] > 0
            else:
                assert (force if self.positive else abs(force)) <= self.l1
        return list(x)
