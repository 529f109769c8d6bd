"""A refit is skipped only where its answer is the base's."""

import numpy as np
import pandas as pd
import pytest
from engines.studies import PREDICT, by_hand, numbers, problem_of, started
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge
from xgboost import XGBRegressor

from featimp_mlflow.engines import known

X, y = numbers()


def test_a_constant_column_matters_to_a_model_with_no_intercept():
    model, problem = Ridge(fit_intercept=False), problem_of(np.column_stack([X, np.ones(len(y))]), y + 50)
    found = started(model, problem, engine="refit")[1].predict([(), (5,)], PREDICT)["predict"]
    assert_allclose(found[1], by_hand(model, X, problem))


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, sparse.csr_matrix])
def test_a_column_is_constant_only_if_the_test_rows_agree_and_none_is_blank(convert):
    train = [[0.0, 0, 0, np.nan], [0, 0, 1, np.nan]]
    test = [[0.0, 2, 0, np.nan]]
    assert known.constant_columns(convert(train), convert(test)).tolist() == [True, False, False, False]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_lassos_zeros_count_only_once_it_has_converged():
    finished, stopped = (Lasso(0.5, tol=1e-12, max_iter=steps).fit(X, y) for steps in (1000, 1))
    assert (stopped.coef_ == 0).any() and not known.unused_columns(stopped, 5).any()
    assert known.unused_columns(finished, 5).tolist() == (finished.coef_ == 0).tolist()


@pytest.mark.parametrize(
    ("model", "rows", "greedy"),
    [
        (LGBMRegressor(), 100, True),
        (LGBMRegressor(), 10_000, False),
        (LGBMRegressor(extra_trees=True), 100, False),
        (XGBRegressor(), 100, True),
        (XGBRegressor(tree_method="exact"), 100, False),
        (XGBRegressor(booster="dart"), 100, False),
    ],
)
def test_an_unused_column_is_skipped_only_where_it_cannot_sway_a_booster(model, rows, greedy):
    assert known.is_greedy_booster(model, rows) == greedy
