"""Awkward designs, and plain scikit-learn refits to compare the shortcut engines with."""

import warnings
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier

from featimp_mlflow.engines.interface import Design

QUIRKS = (
    "dummies",
    "constant",
    "zero",
    "duplicate",
    "wide",
    "scales",
    "weights",
    "fortran",
    "strong",
    "rare",
)
seeds = st.integers(0, 10_000)


def quirks(*without):
    return st.sets(st.sampled_from([quirk for quirk in QUIRKS if quirk not in without]))


def split(X, y, weights=None):
    test = np.arange(len(y)) % 4 == 3
    return Design(X[~test], X[test], y[~test], None if weights is None else weights[~test], 0, 0)


def make_design(seed=0, quirks=(), classes=0, rows=160):
    """Draw a design whose first four columns are dummies of one category, if it has any."""
    rng = np.random.default_rng(seed)
    rows, width = (32, 40) if "wide" in quirks else (rows, 9)
    X = rng.normal(size=(rows, width)) + rng.normal(size=width)
    if "dummies" in quirks:
        X[:, :4] = np.eye(4)[rng.integers(4, size=rows)]
    signal = (X - X.mean(axis=0))[:, [0, 4, 5]] @ [1, 2, -0.5]
    y = signal + rng.normal(size=rows) * (0.02 if "strong" in quirks else 2)
    if classes:
        cuts = np.quantile(y, np.arange(1, classes) / classes)
        if "rare" in quirks:
            cuts[0] = np.sort(split(X, y).y_train)[2]
        y = np.array(list("abcdef"))[np.digitize(y, cuts)]
    if "scales" in quirks:
        X[:, 4:] *= 10.0 ** rng.integers(-6, 10, size=width - 4)
    for quirk, column, values in [("constant", 6, 0.7), ("zero", 7, 0), ("duplicate", 8, X[:, 4])]:
        if quirk in quirks:
            X[:, column] = values
    weights = rng.uniform(0.2, 3, rows) * (np.arange(rows) != 5) if "weights" in quirks else None
    design = split(X, y, weights)
    if "fortran" in quirks:
        design = replace(design, X_train=np.asfortranarray(design.X_train))
    design.X_train.flags.writeable = design.X_test.flags.writeable = False
    return design


def as_sparse(design):
    return replace(design, X_train=sparse.csr_matrix(design.X_train), X_test=sparse.csr_matrix(design.X_test))


DROPS = [
    np.array(drop, dtype=int) for drop in [[], *([i] for i in range(9)), [0, 1, 2, 3], [4, 8], [7, 5, 1]]
]


def less(design, drop):
    keep = np.delete(np.arange(design.X_train.shape[1]), drop)
    return replace(design, X_train=design.X_train[:, keep], X_test=design.X_test[:, keep])


def refits(estimator, design, drops, response):
    """Return what a clone fitted without each array of columns answers."""
    answers = []
    for part in (less(design, drop) for drop in drops):
        with warnings.catch_warnings(action="ignore"):
            model = clone(estimator).fit(part.X_train, part.y_train, sample_weight=part.weights)
        answer = getattr(model, response)(part.X_test)
        labels = response == "predict" and is_classifier(model)
        answers.append(np.searchsorted(model.classes_, answer) if labels else answer)
    return np.array(answers)


def answers(solver, drops, response):
    found = solver.predict(drops, frozenset({response}))
    assert list(found) == [response]
    return found[response]
