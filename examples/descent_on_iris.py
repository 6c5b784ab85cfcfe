"""Batch, mini-batch and stochastic descent approach the closed form on Fisher's iris data. Needs Matplotlib."""

from sklearn.datasets import load_iris

import cvxreg as cr

measurements = load_iris().data
X, y = measurements[:, :3], measurements[:, 3]  # petal width from the other three
model = cr.Model()

exact = cr.reference.pinv(model, X, y)
runs = {
    "batch": cr.reference.gradient_descent(model, X, y, epochs=300),
    "mini-batches of 16": cr.reference.sgd(model, X, y, batch_size=16, epochs=300, random_state=0),
    "one row at a time": cr.reference.sgd(model, X, y, epochs=300, random_state=0),
}
print(f"{'closed form':20}{exact.coef.round(4)}")
for name, run in runs.items():
    print(f"{name:20}{run.coef.round(4)}")
cr.plot.convergence(runs, exact).figure.savefig("descent_on_iris.png")
print("Wrote descent_on_iris.png")
