"""Plots of results, with Matplotlib. Each takes `ax=` and returns the Axes."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from cvxreg.data.inputs import read_vector, require_aligned
from cvxreg.errors import ModelError
from cvxreg.reference import Iterated
from cvxreg.results.cv_result import CVResult
from cvxreg.results.display import number
from cvxreg.results.fit import Fit
from cvxreg.results.fits import Fits
from cvxreg.runtime.arrays import Array

__all__ = ["coefficients", "convergence", "cv", "path", "residuals"]

_LABELLED, _DRAWN, _BARS = 10, 500, 30
_STYLES = ("-", "--", ":", "-.")


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    if find_spec("matplotlib") is None:
        raise ImportError("cvxreg.plot needs Matplotlib: pip install matplotlib")
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _text(name: str) -> str:
    """A user's name, kept from being read as a formula."""
    text = number(str(name))
    return (text if len(text) <= 30 else text[:29] + "…").replace("$", r"\$")


def _expect(value: Any, kind: Any, what: str) -> None:
    if not isinstance(value, kind):
        hint = " An estimator keeps its results as .fit_ and .cv_result_." * hasattr(value, "get_params")
        raise ModelError(f"This plot takes {what}; got a {type(value).__name__}.{hint}")


def _curves(ax: Any, params: dict[str, Array]) -> tuple[Array, list[tuple[str, Array]]]:
    """Put the Param with most values on the x axis. Each setting of the others is one curve: (label, its points)."""
    if not params:
        raise ModelError("This plot takes a result of model.path or model.cv. For other fits use plot.coefficients.")
    name = max(params, key=lambda key: len(np.unique(params[key])))
    values, others = params[name], [key for key in params if key != name]
    positive = values[values > 0]
    if len(positive) > 1 and np.median(positive) < 0.2 * positive.max():
        ax.set_xscale(**({"value": "log"} if values.all() else {"value": "symlog", "linthresh": positive.min()}))
    ax.set_xlabel(_text(name))
    labels = np.array([", ".join(f"{key} = {params[key][k]:g}" for key in others) for k in range(len(values))])
    order = np.argsort(values, kind="stable")
    return values, [(_text(label), order[labels[order] == label]) for label in dict.fromkeys(labels)]


def _legend(ax: Any, handles: list[Any], **place: Any) -> None:
    # Handles are passed by name, since Matplotlib otherwise drops labels that start with an underscore.
    ax.legend(handles, [handle.get_label() for handle in handles], fontsize="small", **place)


def path(fits: Fits | CVResult, *, ax: Any = None) -> Any:
    """Each coefficient along a path. The ten that grow largest are named; at most 500 are drawn."""
    _expect(fits, Fits | CVResult, "the result of model.path or model.cv")
    result, fits = fits, fits.path if isinstance(fits, CVResult) else fits
    ax, peaks = _axes(ax), np.abs(fits.coef).max(axis=0)
    values, curves = _curves(ax, fits.params)
    drawn = np.argsort(-peaks, kind="stable")[: min(_DRAWN, max(np.count_nonzero(peaks), 1))]
    handles, styles = list[Any](), list[Any]()
    for position, (label, points) in enumerate(curves):
        style = _STYLES[position % len(_STYLES)]
        if len(drawn) > _LABELLED:
            ax.plot(values[points], fits.coef[points][:, drawn[_LABELLED:]], style, color="0.75", linewidth=0.6)
        for colour, j in enumerate(drawn[:_LABELLED]):
            name = _text(fits.columns.name(j))
            lines = ax.plot(values[points], fits.coef[points, j], style, color=f"C{colour}", label=name)
            handles += lines if position == 0 else []
        styles += ax.plot([], [], style, color="0.3", label=label) if label else []
    if isinstance(result, CVResult):
        styles.append(_mark_chosen(ax, result, values))
    ax.set_ylabel("coefficient")
    _legend(ax, handles + styles, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _mark_chosen(ax: Any, result: CVResult, values: Array) -> Any:
    label = "chosen: " + "\n".join(_text(f"{name} = {value:.3g}") for name, value in result.params.items())
    return ax.axvline(values[result.index], color="black", linestyle="--", linewidth=1, label=label)


def cv(result: CVResult, *, ax: Any = None) -> Any:
    """The mean held-out score with one standard error on each side, and the chosen value."""
    _expect(result, CVResult, "the result of model.cv")
    ax, mean, error, handles = _axes(ax), result.mean, result.stderr, []
    values, curves = _curves(ax, result.path.params)
    for label, points in curves:
        handles += ax.plot(values[points], mean[points], label=label or "mean ± standard error")
        ax.fill_between(
            values[points],
            (mean - error)[points],
            (mean + error)[points],
            color=handles[-1].get_color(),
            alpha=0.2,
            linewidth=0,
        )
    handles.append(_mark_chosen(ax, result, values))
    ax.set_ylabel("held-out score (lower is better)")
    _legend(ax, handles)
    return ax


def convergence(runs: Iterated | Mapping[str, Iterated], optimum: Any = None, *, ax: Any = None) -> Any:
    """The objective by epoch of one reference run, or of a dict of them.

    Given `optimum` (a number, or a result with `.objective`), it shows the excess over that on a log scale.
    """
    named = runs if isinstance(runs, Mapping) else {"objective": runs}
    for run in named.values():
        _expect(run, Iterated, "a result of reference.gradient_descent or reference.sgd, or a dict of them")
    ax, handles, best = _axes(ax), [], getattr(optimum, "objective", optimum)
    for name, run in named.items():
        heights = run.history if best is None else np.maximum(run.history - best, 1e-16 * run.history[0])
        handles += ax.plot(np.arange(1, len(heights) + 1), heights, label=_text(name))
    ax.set(
        xlabel="epoch",
        ylabel="objective" if best is None else "objective − optimum",
        yscale="linear" if best is None else "log",
    )
    _legend(ax, handles)
    return ax


def coefficients(fit: Fit | Fits | CVResult, *, ax: Any = None) -> Any:
    """The 30 largest coefficients as bars, or a fitted series as a line. For bootstrap draws, means with 95% ranges."""
    _expect(fit, Fit | Fits | CVResult, "a Fit, Fits or CVResult")
    fit = fit.best if isinstance(fit, CVResult) else fit
    if isinstance(fit, Fits) and fit.kind != "bootstrap":
        raise ModelError("These fits are of different models or targets. Pick one, as in fits[0], or use plot.path.")
    ax, coef = _axes(ax), fit.coef if isinstance(fit, Fit) else fit.coef.mean(axis=0)
    label = "coefficient" if isinstance(fit, Fit) else "bootstrap mean and 95% range"
    if fit.series:
        ax.plot(coef)
        if isinstance(fit, Fits):
            ax.fill_between(np.arange(len(coef)), *fit.interval().T, alpha=0.2, linewidth=0)
        ax.set(xlabel="point", ylabel=label)
        return ax
    shown = (
        np.arange(len(coef))
        if len(coef) <= _BARS
        else np.sort(np.argsort(-np.abs(coef), kind="stable")[: min(_BARS, max(np.count_nonzero(coef), 1))])
    )
    heights = np.arange(len(shown))
    ax.barh(heights, coef[shown])
    if isinstance(fit, Fits):
        ax.hlines(heights, *fit.interval()[shown].T, color="black", linewidth=1)
    ax.set_yticks(heights, [_text(fit.columns.name(j)) for j in shown])
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(
        xlabel=label + f" (the {len(shown)} largest of {len(coef):,})" * (len(shown) < len(coef)),
        ylim=(len(shown) - 0.5, -0.5),
    )
    return ax


def residuals(fit: Fit | CVResult, X: Any, y: Any, *, ax: Any = None) -> Any:
    """`y − fitted` against the fitted values."""
    _expect(fit, Fit | CVResult, "a Fit or CVResult")
    fitted, (targets, index) = np.asarray(fit.predict(X)), read_vector(y, "y")
    require_aligned({"X": (len(fitted), X.index if hasattr(X, "iloc") else None), "y": (len(targets), index)})
    ax = _axes(ax)
    ax.scatter(
        fitted,
        targets - fitted,
        s=10,
        alpha=float(np.clip(500 / len(fitted), 0.05, 0.7)),
        linewidths=0,
        rasterized=len(fitted) > 5000,
    )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax
