import json
from dataclasses import astuple
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import cvxreg as cr
from cvxreg import w

NAMES = ["a", "b <i>", "ç", "$d", "e", "f"]
EVERYTHING = cr.Model(
    cr.huber(2, reduction="sum")
    + 0.1 * cr.l1(w.drop(["a"]).standardized())
    + cr.ridge(w.diff(2))
    + cr.norm2(w[1:4] - 1)
    + 0.2 * cr.group_l2(w, by=dict(zip(NAMES, "xxyyzz")))
    + cr.linf(w[[True, False] * 3]),
    {
        "box": w.between(-np.inf, [2, 9, 9, 9, 9, np.inf]),
        "rows": np.arange(12).reshape(2, 6) @ w <= 40,
        "named": (2 * w[["a", "e"]]).dot({"e": 1, "a": 0.5}) + w.intercept >= -1,
        "sectors": w.sum(by=[1, 1, 2, 2, 3, 3]) >= -3,
        "shares": cr.simplex(w[3:]),
        "budget": cr.l1(w) + cr.ridge(w) <= 50,
    },
)


@pytest.fixture
def frame(xy):
    return pd.DataFrame(xy[0], columns=NAMES), xy[1]


def test_a_fit_comes_back_whole(frame, tmp_path):
    fit = EVERYTHING.fit(*frame, engine="clarabel")
    fit.save(tmp_path / "fit.json")
    back = cr.load(tmp_path / "fit.json")
    assert (back.model, back.certificate, back.named, back.intercept, back.summary()) == (
        fit.model,
        fit.certificate,
        fit.named,
        fit.intercept,
        fit.summary(),
    )
    assert_equal(back.solver_coef, fit.solver_coef)
    assert_equal(
        [astuple(state) for state in back.constraints.values()], [astuple(state) for state in fit.constraints.values()]
    )
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)


def test_a_version_1_file_opens_and_verifies(frame):
    fit = cr.load(Path(__file__).with_name("fit_version_1.json"))
    assert fit.model == EVERYTHING
    assert fit.model.verify(*frame, fit.named, fit.intercept).optimal
    assert fit.constraints["box"].active[0]


def test_a_failed_save_leaves_the_old_file(xy, tmp_path, monkeypatch):
    (target := tmp_path / "fit.json").write_text("old")
    with pytest.raises(cr.ModelError, match="custom term"):
        cr.Model(cr.squared() + cr.custom(cp.norm1, w)).fit(*xy).save(target)
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        cr.Model().fit(*xy).save(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"objective": 0.', '"objective": 1.'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
        (lambda text: "[1, 2]", "not a saved"),
    ],
)
def test_a_damaged_or_newer_file(xy, tmp_path, damage, says):
    cr.Model().fit(*xy).save(path := tmp_path / "fit.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(cr.DataError, match=says):
        cr.load(path)
