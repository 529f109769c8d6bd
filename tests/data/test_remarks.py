import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from featimp_mlflow.data.remarks import remarks

pytestmark = pytest.mark.filterwarnings("error")

N = 5000
rng = np.random.default_rng(0)
SCORE = rng.normal(size=N)
CHURN = SCORE > 1


@pytest.mark.parametrize(
    ("column", "y", "task"),
    [
        (CHURN, CHURN, "binary"),
        (np.where(CHURN, "left", "stayed"), CHURN, "binary"),
        (np.where(CHURN, rng.normal(size=N), np.nan), CHURN, "binary"),
        (pd.Series(pd.date_range("2020", periods=N)).where(CHURN), CHURN, "binary"),
        (SCORE, CHURN, "binary"),
        (SCORE > 2.7, SCORE > 2.7, "binary"),
        (pd.Categorical(-SCORE.round()), SCORE.round(), "multiclass"),
        (np.exp(-SCORE), SCORE, "regression"),
    ],
)
def test_a_recoding_of_the_target_is_pointed_out(column, y, task):
    X = pd.DataFrame(
        {"strong": SCORE + rng.normal(0, 0.3, N), "name": np.arange(N).astype(str), "leak": column}
    )
    (said,) = remarks(X, y, task, list(X))
    assert said.startswith("'leak' gives the target away")


@pytest.mark.parametrize(
    ("load", "rows"), [(load_iris, 150), (load_iris, 100), (load_wine, 178), (load_breast_cancer, 569)]
)
def test_strong_honest_features_are_no_leak(load, rows):
    X, y = load(return_X_y=True)
    assert remarks(X[:rows], y[:rows], "multiclass") == ()


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, sparse.csr_matrix, sparse.csr_array])
def test_constant_columns_are_named(kind):
    X, y = load_digits(return_X_y=True)
    names = [f"p{j}" for j in range(64)]
    assert remarks(kind(X), y, "multiclass", names) == (
        "Constant, and kept in the model: 'p0', 'p32', 'p39'.",
    )


def test_a_column_that_varies_in_one_row_is_not_constant():
    X = pd.DataFrame(np.eye(N, 10)).assign(tags=[[i % 3] for i in range(N)], blank=np.nan)
    assert remarks(X, SCORE, "regression") == ("Constant, and kept in the model: 'blank'.",)
