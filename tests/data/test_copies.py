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


@pytest.mark.parametrize("times", [12, 100])
def test_rows_copied_many_times_share_a_unit(times):
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(100), times)
    units = copy_units(rng.normal(size=(100, 4))[rows], rng.integers(2, size=100)[rows])
    assert units.tolist() == rows.tolist()


@pytest.mark.parametrize("share", [0.5, 0.03])
@pytest.mark.parametrize("customers", [30, 200])
def test_customers_who_share_their_shops_features_are_no_copies(customers, share):
    rng, shops = np.random.default_rng(0), np.repeat(np.arange(60), customers)
    assert copy_units(rng.normal(size=(60, 8))[shops], rng.random(len(shops)) < share) is None
