"""The jobs on published data, read in place from a folder. Penalties are standardised unless the data is sparse."""

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import contests
from benchmarks.data import Sample


def table(folder, path, target, standardised=True, keep=slice(None)):
    frame = pd.get_dummies(pd.read_csv(folder / path).dropna(), drop_first=True, dtype=float)
    X = frame.drop(columns=target).iloc[:, keep].copy()
    return Sample.of(X, frame[target].to_numpy(float), standardised=standardised, name=path.split("/")[1].split(".")[0])


def words(folder):
    path = folder / "sparse/fine_foods_bow.npz"
    return Sample.of(sparse.load_npz(path).astype(float).tocsc(), np.load(path)["y"].astype(float), name="fine_foods")


def returns(folder):
    frame = pd.read_csv(folder / "finance/sp500_2010_returns.csv.gz", index_col="date")
    return Sample.of(frame.drop(columns="SP500").copy(), frame["SP500"].to_numpy(), name="sp500")


def sales(folder):
    frame = pd.read_csv(folder / "synth/prop99_cigsale_wide.csv", index_col="year").loc[:1988]
    return Sample.of(frame.drop(columns="California"), frame["California"].to_numpy(), name="prop99")


def compositions(folder):
    frame = pd.read_csv(folder / "compositional/soil_ph.csv")
    return Sample.of(np.log(frame.drop(columns="ph").replace(0, 0.5)), frame["ph"].to_numpy(), name="soil_ph")


DIAMONDS, HOUSING = ("tall/diamonds.csv.gz", "price"), ("tall/california_housing.csv.gz", "median_house_value")
RIBOFLAVIN, GASOLINE = ("wide/riboflavin.csv.gz", "y"), ("wide/gasoline.csv.gz", "octane")

REAL_JOBS = {
    "diamonds_least_squares": lambda folder: contests.least_squares(table(folder, *DIAMONDS, False)),
    "diamonds_lasso": lambda folder: contests.lasso(table(folder, *DIAMONDS), 0.001),
    "diamonds_quantile": lambda folder: contests.quantile(table(folder, *DIAMONDS, False)),
    "housing_cv": lambda folder: contests.lasso_cv(table(folder, *HOUSING)),
    "housing_huber": lambda folder: contests.huber_lasso(table(folder, *HOUSING)),
    "riboflavin_lasso": lambda folder: contests.lasso(table(folder, *RIBOFLAVIN), 0.02),
    "riboflavin_path": lambda folder: contests.lasso_path(table(folder, *RIBOFLAVIN)),
    "eyedata_path": lambda folder: contests.lasso_path(table(folder, "wide/eyedata.csv.gz", "TRIM32")),
    "gasoline_path": lambda folder: contests.lasso_path(table(folder, *GASOLINE)),
    "gasoline_groups": lambda folder: contests.group_path(table(folder, *GASOLINE, keep=slice(400)), 10),
    "fine_foods_lasso": lambda folder: contests.lasso(words(folder), 0.01),
    "soil_zero_sum": lambda folder: contests.zero_sum_path(compositions(folder)),
    "sp500_simplex": lambda folder: contests.simplex(returns(folder), 5, 2),
    "prop99_simplex": lambda folder: contests.simplex(sales(folder), 5),
}
