"""The manual's code, its table of conversions, the examples and the benchmarks all run."""

import inspect
import re
import runpy
import subprocess
import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as sk

import cvxreg as cr
from tests.support import shared
from tests.support.shared import ROOT


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_a_page(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    assert names["cr"] is cr


SAYS = {
    "audit_scikit_learn": r"Ridge\(\) +optimal(.|\n)*tol=0.01\) +suboptimal",
    "compositional_lasso": r"x0 +1\.[2-5](.|\n)*Certificate: optimal",
    "custom_penalty": r"berhu.*held-out loss 1[45]\d\d",
    "deconvolution": r"5,000 certified fits; mean error in a share 0\.00",
    "descent_on_iris": r"closed form +\[-0.2073 +0.2228 +0.5241\]",
    "index_tracking": r"turnover 10%: .* 1\d trades(.|\n)*turnover 100%: tracking error 1\.",
    "lasso_as_qp": r"by hand.* optimal(.|\n)*methods agree",
    "marketing_mix": r"40,000 a week +40000 +0 .* yes",
    "polynomial_overfitting": r"l1 .*true curve 0\.[01]",
    "quickstart": r"Certificate: optimal(.|\n)*Through OSQP: .*optimal",
    "synthetic_control": r"effect -[78]\..*p-value 0.033",
    "trend_filtering": r"trend +error 0\.[01]",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem)
def test_an_example(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert re.search(SAYS[script.stem], printed), printed


def converted(theirs, **values):
    """The model in the row of the conversion table that starts with these words."""
    rows = re.findall(r"^\| (.*) \| `(.*)` \|$", (ROOT / "docs/moving-over.md").read_text("utf-8"), re.MULTILINE)
    (formula,) = (formula for label, formula in rows if f"{label} ".startswith(theirs))
    return cr.Model(eval(formula, vars(cr) | values))


def minimiser(objective):
    def solve(X, y):
        v, b = cp.Variable(X.shape[1]), cp.Variable()
        cp.Problem(cp.Minimize(objective(y - X @ v - b, v))).solve(
            solver=cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11
        )
        return v.value

    return solve


def fitted(estimator):
    return lambda X, y: estimator.fit(X, y).coef_


CONVERSIONS = {
    "scikit-learn `Lasso": fitted(sk.Lasso(0.2, tol=1e-12)),
    "scikit-learn `Ridge": fitted(sk.Ridge(0.2)),
    "scikit-learn `ElasticNet": fitted(sk.ElasticNet(0.2, l1_ratio=0.3, tol=1e-12)),
    "scikit-learn `Quantile": fitted(sk.QuantileRegressor(quantile=0.3, alpha=0.2)),
    "textbook ½‖y − Xw‖² + a‖w‖²/2": minimiser(lambda r, v: cp.sum_squares(r) / 2 + 0.1 * cp.sum_squares(v)),
    "textbook ½‖y − Xw‖² + a‖w‖² ": minimiser(lambda r, v: cp.sum_squares(r) / 2 + 0.2 * cp.sum_squares(v)),
    "textbook ‖y": minimiser(lambda r, v: cp.sum_squares(r) + 0.2 * cp.sum_squares(v)),
    "textbook ½‖y − Xw‖² + a‖w‖₁": minimiser(lambda r, v: cp.sum_squares(r) / 2 + 0.2 * cp.norm1(v)),
    "CVXPY `sum_squares": minimiser(lambda r, v: cp.sum_squares(r) + 0.2 * cp.norm1(v)),
    "CVXPY `sum(huber": minimiser(lambda r, v: cp.sum(cp.huber(r, 0.5)) + 0.2 * cp.sum_squares(v)),
}


@pytest.mark.parametrize("theirs", CONVERSIONS)
def test_a_conversion(xy, theirs):
    assert_allclose(converted(theirs, a=0.2, r=0.3).fit(*xy).coef, CONVERSIONS[theirs](*xy), atol=1e-6)


def test_the_glmnet_conversions():
    reference, data = shared.document("references/glmnet_prostate.json"), shared.table("classic/prostate.csv")
    plain = [case for case in reference["cases"] if case["name"].endswith("plain")]
    assert len(plain) == 4
    for case in plain:
        expected, row = case["fits"][1], "glmnet `" if case["standardize"] else "glmnet, with"
        model = converted(row, a=expected["lambda"], r=case["alpha"], sd_y=np.std(data["lpsa"]))
        assert_allclose(model.fit(data[reference["features"]], data["lpsa"]).coef, expected["coef"], atol=1e-6)


def test_every_public_name_has_a_docstring():
    modules = (cr, cr.reference, cr.estimators, cr.plot)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [method for name, method in inspect.getmembers(cr.Model, inspect.isfunction) if name[0] != "_"]
    assert not [thing for thing in public + methods if not thing.__doc__]


def test_importing_loads_no_heavy_dependency():
    code = "import sys, cvxreg; print({'cvxpy', 'numba', 'sklearn', 'pandas', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_the_benchmarks_run_at_a_tiny_size():
    jobs = ["least_squares", "tall_lasso", "simplex", "many_simplexes", "trend_filter", "quantile_lasso"]
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.005", "--smoke", *jobs]
    assert subprocess.check_output(command, cwd=ROOT, text=True).count("| Least squares") == 2
    mixed = subprocess.check_output([sys.executable, "-m", "benchmarks.mixed", "--count", "2"], cwd=ROOT, text=True)
    assert "| Median ratio |" in mixed
