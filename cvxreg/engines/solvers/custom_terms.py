"""Keeping a polished point one at which the custom terms are defined, and still have the solver's slopes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.problem.atoms import Custom, Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, or_else

_OVERSHOOTS = (2.0, 2.0, 16.0, 1000.0)  # of the step back to a domain's edge; the later ones outdo rounding


def with_groups_turned(problem: Problem, rough: Solution, forces: dict[object, Any], reach: Array) -> Problem:
    """With each group that is in use shifted to point along its multiplier.

    A solver leaves an angle between them of the root of its tolerance, which costs only its square. Closing it would
    move the point that far, and a custom term's slope would no longer belong to it.
    """
    terms = list(problem.terms)
    for position, term in enumerate(terms):
        if isinstance(atom := term.atom, Groups):
            z, v = term.map(rough.points)[0], forces.get(position, np.zeros(len(term.map)))
            lengths, pulls = atom.norms(z), atom.norms(v)
            turn = (lengths / or_else(pulls, 1.0))[atom.group] * v - z
            used = lengths > 1e-6 * atom.norms(term.map.magnitude(reach[None])[0])
            turn *= (used & (atom.norms(turn) < 1e-4 * lengths))[atom.group]
            terms[position] = replace(term, map=replace(term.map, offset=term.map.offset + turn))
    return problem.changed(terms=tuple(terms))


def within_domains(problem: Problem, candidates: Iterable[Array], reach: Array) -> Array:
    """The first candidate that has a finite objective, or can be given one. A solver stops just outside an edge."""
    for points in candidates:
        points = np.clip(points, *problem.box)
        for overshoot in _OVERSHOOTS:
            if np.isfinite(problem.penalty(points) + problem.spent(points).sum()).all():
                return points
            points = np.clip(points - overshoot * _beyond_edges(problem, points, reach), *problem.box)
    return points


def _beyond_edges(problem: Problem, points: Array, reach: Array) -> Array:
    """The least move, in units of `reach`, that would bring the point from the edges that it has crossed."""
    from scipy.sparse.linalg import lsqr, norm

    crossed = [
        (gradients @ term.map.csr, excess)
        for term in problem.terms
        if isinstance(term.atom, Custom)
        for gradients, excess in term.atom.trespasses(term.map(points)[0])
    ]
    if not crossed:
        return np.zeros(len(reach))
    rows, excess = sparse.vstack([part for part, _ in crossed]) * reach, np.concatenate([by for _, by in crossed])
    lengths = norm(rows, axis=1) + TINY
    return reach * lsqr(rows / lengths[:, None], excess / lengths, atol=1e-14, btol=1e-14)[0]
