import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer

from featimp_mlflow.core.clusters import copied_columns, find_clusters

pytestmark = pytest.mark.filterwarnings("error")


def normal(rows=500, columns=8, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def named(X):
    return [set(X.columns[list(cluster)]) for cluster in find_clusters(X)]


@pytest.mark.parametrize(
    "container", [np.asarray, pd.DataFrame, sparse.csr_matrix, sparse.coo_array, np.float32]
)
def test_copies_and_sums_are_found_in_any_container(container):
    X = normal(5000, 10)
    X[:, 7] = -3 * X[:, 1] + 0.1 * X[:, 7]
    X[:, 9] = X[:, 0] + X[:, 2] + 0.02 * X[:, 5]
    given = container(X.copy())
    assert find_clusters(given) == [(0, 2, 5, 9), (1, 7)]
    assert abs(given - container(X)).max().max() == 0


@given(st.integers(0, 10_000), st.integers(2, 6), st.sampled_from([0, 0.1]), st.sampled_from([12, 400]))
def test_a_column_lands_with_the_few_that_predict_it(seed, parts, noise, columns):
    X = normal(300, columns, seed)
    X[:, -1] = X[:, :parts].sum(axis=1) + noise * X[:, -1]
    assert find_clusters(X) == [(*range(parts), columns - 1)]


def test_blanks_hide_neither_a_copy_nor_a_sum():
    X = normal(1000)
    X[:, 1], X[:, 5] = X[:, 0], X[:, 2:5].sum(axis=1)
    X[np.random.default_rng(1).random(X.shape) < [0.35, 0.35, 0.1, 0.1, 0, 0.1, 0, 0]] = np.nan
    assert find_clusters(X) == [(0, 1), (2, 3, 4, 5)]


def test_the_dummies_of_one_category_are_one_cluster():
    dummies = np.eye(25)[np.random.default_rng(0).integers(0, 25, 1000)]
    assert find_clusters(np.hstack([dummies, normal(1000, 2)])) == [tuple(range(25))]


def test_categories_dates_and_awkward_cells():
    rng = np.random.default_rng(0)
    city, day, size = rng.integers(0, 120, 900), rng.integers(0, 999, 900), rng.normal(size=900)
    X = pd.DataFrame(
        {
            "city": city.astype(str),
            "city_name": pd.Categorical([f"town {119 - code}" for code in city]),
            "day": pd.array(np.where(day % 9, day, None), "Int64"),
            "date": pd.to_datetime(day, unit="D", utc=True),
            "size": size,
            "band": pd.cut(size, 5),
            "id": [f"a{row}" for row in range(900)],
            "email": [f"b{row}" for row in range(900)],
            "tags": [[code] for code in rng.integers(0, 4, 900)],
            "flag": pd.array(rng.choice([True, False, None], 900), "boolean"),
            "constant": 1,
            "also_constant": "x",
            "blank": np.nan,
        }
    )
    before = X.copy()
    assert named(X) == [{"city", "city_name"}, {"day", "date"}, {"size", "band"}]
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("shape", [(20, 5), (100, 20), (100, 300)])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.standard_cauchy(shape),
        lambda rng, shape: rng.random(shape) < 0.02,
        lambda rng, shape: rng.integers(0, rng.integers(2, 80, shape[1]), shape).astype(str),
        lambda rng, shape: rng.zipf(4, shape).astype(str),
        lambda rng, shape: np.where(rng.random(shape) < 0.7, np.nan, rng.normal(size=shape)),
    ],
)
def test_independent_columns_form_no_cluster(draw, shape):
    rng = np.random.default_rng(0)
    assert [find_clusters(draw(rng, shape)) for _ in range(3)] == [[], [], []]


def test_neighbouring_correlations_do_not_chain():
    X = normal(1000, 40)
    for column in range(1, 40):
        X[:, column] = 0.9 * X[:, column - 1] + 0.436 * X[:, column]
    assert 2 <= max(map(len, find_clusters(X))) <= 12


def test_every_column_is_one_cluster_only_when_they_are_interchangeable():
    X = normal(columns=5)
    related = X[:, :1] + 0.5 * X[:, 1:]
    assert find_clusters(related) == []
    assert find_clusters(np.hstack([related, related[:, :1]])) == [(0, 4)]
    assert find_clusters(X[:, [0, 0, 0]]) == [(0, 1, 2)]
    assert find_clusters(X[:, :2] @ [[1, 0, 1], [0, 1, 1]]) == [(0, 1, 2)]


@pytest.mark.parametrize("shape", [(0, 3), (2, 3), (50, 1), (50, 0)])
def test_tiny_tables_have_no_clusters(shape):
    assert find_clusters(normal(*shape)) == []


def test_breast_cancer_gives_a_handful_of_clusters():
    clusters = named(load_breast_cancer(as_frame=True).data)
    assert 4 <= len(clusters) <= 8 and max(map(len, clusters)) <= 12
    assert {"mean texture", "worst texture"} in clusters
    assert any({"mean radius", "mean area", "worst perimeter"} <= cluster for cluster in clusters)


@pytest.mark.parametrize(
    ("file", "together"),
    [
        ("ames-train.csv", {"GrLivArea", "1stFlrSF", "2ndFlrSF", "LowQualFinSF"}),
        ("ames-train.csv", {"TotalBsmtSF", "BsmtFinSF1", "BsmtFinSF2", "BsmtUnfSF"}),
        ("Telco-Customer-Churn.csv", {"MonthlyCharges", "InternetService", "PhoneService", "StreamingTV"}),
    ],
)
def test_known_sums_in_real_files(shared_data, file, together):
    clusters = named(pd.read_csv(shared_data / "wild" / file, na_values=[" "]).iloc[:, :-1])
    assert any(together <= cluster and len(cluster) <= 14 for cluster in clusters)


def test_copies_in_other_units_or_labels_are_told_from_mere_relatives():
    X = normal(columns=3)
    town = pd.Series(np.digitize(X[:, 2], [-1, -0.5, 0, 0.5, 1]))
    table = pd.DataFrame({"metres": X[:, 0], "feet": 3.28 * X[:, 0], "near": X[:, 0] + 0.2 * X[:, 1]})
    table = table.assign(town=town.astype(str), code=(9 - town).astype(str), region=(town // 2).astype(str))
    assert copied_columns(table, find_clusters(table)) == (0, 1, 3, 4)
