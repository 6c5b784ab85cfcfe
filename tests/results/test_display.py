"""Summaries, frames, pickles and plots."""

import io
import pickle
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import plot, w

NASTY = ["<script>x</script>", r"$\frac$ & $y", "_hidden", "objective", "e", "f"]
MODEL = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w), {"<b>cap</b>": w[NASTY[0]] <= 2})


@pytest.fixture
def results(xy):
    X, y = pd.DataFrame(xy[0], columns=NASTY), xy[1]
    tuned = MODEL.cv(X, y)
    bound = tuned.best.model
    return {
        "fit": tuned.best,
        "path": tuned.path,
        "cv": tuned,
        "certificate": bound.verify(X, y, np.zeros(6)),
        "check": bound.cross_check(X, y),
        "draws": bound.bootstrap(X, y, n=20, random_state=0),
        "many": bound.fit_many(X, X),
        "inference": cr.Model().fit(X, y).inference(X, y),
    }


def test_every_result_prints_pickles_and_keeps_names_as_text(results):
    for name, result in results.items():
        page = ElementTree.fromstring(result._repr_html_())
        assert not {"script"} & {element.tag for element in page.iter()}
        assert len(page.findall(".//b")) == 1
        assert name == "check" or NASTY[0] in "".join(page.itertext())
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
        assert len(result.to_frame()) == len(result.to_frame("polars")) > 0
        with pytest.raises(AttributeError):
            result.anything = 1
    assert "<script>" not in MODEL._repr_html_()
    assert_allclose(results["path"].to_frame()[NASTY], results["path"].coef)


def test_results_hold_no_data_and_cannot_be_changed():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    model = cr.Model(cr.quantile(0.5) + cr.Param("lam") * cr.l1(w), w >= 0)
    fit = model.bind(lam=0.01).fit(X, X[:, 0] + X[:, 1] ** 2)
    assert max(len(pickle.dumps(result)) for result in (fit, model.path(X, X[:, 1], [0.1, 0.01]))) < 10_000
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(fit)).coef[0] = 1


def test_the_summary_prices_each_active_entry(diabetes):
    fit = cr.Model(constraints={"signs": w[["bmi", "sex", "bp"]] <= 0}).fit(*diabetes)
    rows = {
        line.split()[0]: line.split()[1:]
        for line in fit.summary().replace("  - ", "").split("shadow price")[1].splitlines()
        if line
    }
    assert rows["signs"] == ["2", "of", "3"]
    assert [float(rows[name][2]) for name in ("bmi", "bp")] == pytest.approx(
        fit.constraints["signs"].dual[::2], rel=1e-5
    )
    fit.constraints.clear()
    assert fit.constraints


@pytest.mark.parametrize(
    ("slip", "says"),
    [
        (lambda X, y: cr.Model().predict(X), "Keep what fit returns"),
        (lambda X, y: cr.Model().fit(X, y).coef_, r"Use \.coef"),
        (lambda X, y: cr.Model().fit(X, y, lam=1), "bind"),
        (lambda X, y: cr.Model().bootstrap(X, y, seed=1), "random_state"),
        (lambda X, y: cr.Model().fit_many(X, y), r"Model\.fit"),
        (lambda X, y: cr.Model().fit(y, X), "X comes before y"),
        (lambda X, y: cr.Model(constraints=w["intercept"] >= 0).fit(X, y), r"w\.intercept"),
        (lambda X, y: cr.Model(constraints=w.between(5, 1)).fit(X, y), "lies above"),
        (lambda X, y: cr.Model(constraints=[X["bmi"] >= 0]), "not the data"),
        (lambda X, y: cr.squared + cr.l1(w), "brackets"),
        (lambda X, y: w.bmi, r"w\['bmi'\]"),
        (lambda X, y: plot.coefficients(cr.Model().fit_many(X, X)), "Pick one"),
    ],
)
def test_a_likely_slip_is_told_the_fix(diabetes, slip, says):
    with pytest.raises((cr.CvxregError, AttributeError, TypeError), match=says):
        slip(*diabetes)


def test_a_target_left_among_the_columns_is_warned_of(diabetes):
    X, y = diabetes
    with pytest.warns(UserWarning, match="predicts itself"):
        cr.Model().fit(X.join(y), y)


def test_ten_thousand_coefficients_stay_short():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(40, 10_000)), r.normal(size=40)
    tuned = cr.Model(cr.squared() + cr.Param("lam") * cr.ridge(w)).cv(X, y, [10.0, 100.0])
    for result in (tuned, tuned.best, tuned.path, tuned.best.model.bootstrap(X, y, n=3)):
        assert len(str(result).splitlines()) < 60
        assert len(result._repr_html_()) < 20_000
    assert len(plot.coefficients(tuned).patches) == 30


def test_plots_show_the_numbers_and_the_names(results, xy):
    fit, tuned = results["fit"], results["cv"]
    _, ax = plt.subplots()
    assert plot.coefficients(fit, ax=ax) is ax
    assert_allclose([bar.get_width() for bar in ax.patches], fit.coef)
    assert_allclose(plot.cv(tuned).lines[0].get_ydata(), tuned.scores.mean(axis=1)[::-1])
    assert_allclose(plot.residuals(fit, *xy).collections[0].get_offsets()[:, 1], xy[1] - fit.predict(xy[0]))
    run = cr.reference.gradient_descent(cr.Model(), *xy, epochs=5)
    assert_allclose(plot.convergence({"gd": run}, 0.1).lines[0].get_ydata(), run.history - 0.1)
    for axes in (plot.path(tuned), plot.coefficients(results["draws"])):
        with plt.rc_context({"svg.fonttype": "none"}):
            axes.figure.savefig(drawing := io.BytesIO(), format="svg")
        assert set(NASTY) <= set(ElementTree.fromstring(drawing.getvalue()).itertext())
    with pytest.raises(cr.ModelError, match=r"model\.cv"):
        plot.cv(fit)
    plt.close("all")
