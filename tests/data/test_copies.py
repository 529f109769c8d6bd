import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from featimp_mlflow.core.copies import copy_units

pytestmark = pytest.mark.filterwarnings("error")


def awkward(X):
    return pd.DataFrame(X).replace(0, np.nan).assign(tags=[[value > 0] for value in X[:, 0]], word="a")


@pytest.mark.parametrize("kind", [np.asarray, np.float16, pd.DataFrame, sparse.csr_matrix, awkward])
def test_copied_rows_share_a_unit(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12)) * (rng.random((300, 12)) < 0.7)
    rows = rng.permutation(np.r_[:300, :40, :10])
    units = copy_units(kind(X[rows]), np.array(["a", "b"], dtype=object)[rows % 2])
    np.testing.assert_array_equal(units[:, None] == units, rows[:, None] == rows)


def test_one_repeated_pair_changes_nothing_but_a_doubled_table_does():
    X, y = load_iris(return_X_y=True)
    assert copy_units(X, y) is None
    assert len(set(copy_units(np.r_[X, X], np.r_[y, y]))) == len(np.unique(X, axis=0))


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize(("columns", "levels"), [(1, 50), (3, 2), (4, 6), (14, 2)])
def test_repeats_among_few_levels_are_chance(rows, columns, levels):
    rng = np.random.default_rng(0)
    X = rng.integers(0, levels, (rows, columns))
    noisy = X[:, 0] + rng.normal(0, levels / 3, rows) > levels / 2
    assert copy_units(X, noisy) is None
    assert copy_units(np.c_[X, 2 * X], noisy) is None
    assert copy_units(sparse.csr_matrix(X), X[:, 0] % 2) is None
