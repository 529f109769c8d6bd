import pickle

import numpy as np
import pandas as pd
import pytest
from api.api_cases import BOOSTERS, FOLDS, customers, eliminate, loop_score, named_pipeline, table, tight
from pytest import approx
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featimp_mlflow import InputError
from featimp_mlflow.engines import newton
from featimp_mlflow.execution import runner

pytestmark = pytest.mark.usefixtures("silence")


@pytest.mark.parametrize(
    ("final", "task", "scoring"),
    [
        (Ridge(), "regression", "r2"),
        (Ridge(), "regression", "neg_median_absolute_error"),
        (Ridge(), "regression", lambda model, X, y: model.score(X, y)),
        (tight(), "binary", "accuracy"),
        (tight(), "binary", "roc_auc"),
        (tight(), "multiclass", "neg_log_loss"),
        (KNeighborsClassifier(), "binary", "accuracy"),
        (KNeighborsClassifier(), "multiclass", "f1_macro"),
        (KNeighborsRegressor(), "regression", "r2"),
    ],
)
def test_it_picks_what_the_sequential_selector_picks(final, task, scoring):
    # Noise columns must stay, so the choice rests on small differences and on ties.
    (X, y), model = table(task, columns=8), make_pipeline(StandardScaler(), final)
    shared = {"cv": FOLDS, "scoring": scoring}
    peer = SequentialFeatureSelector(model, n_features_to_select=5, direction="backward", **shared)
    found = eliminate(model, X, y, 5, test=0, **shared)
    assert list(found.support) == list(peer.fit(X.to_numpy(), y).get_support())


@pytest.mark.parametrize("room", [0, 10**9])
def test_a_long_tables_folds_are_solved_once_whether_or_not_they_are_kept(monkeypatch, room):
    solves, minimise = [], newton.minimise
    monkeypatch.setattr(newton, "minimise", lambda loss: solves.append(1) or minimise(loss))
    monkeypatch.setattr(runner, "_FOLD_BYTES", room)
    (X, y), model = table("binary", rows=13_000, columns=7), make_pipeline(StandardScaler(), tight())
    shared = {"cv": FOLDS, "scoring": "neg_log_loss"}
    peer = SequentialFeatureSelector(model, n_features_to_select=4, direction="backward", **shared)
    found = eliminate(model, X, y, 4, test=0, **shared)
    assert list(found.support) == list(peer.fit(X.to_numpy(), y).get_support())
    expected = loop_score(model, X[list(found.selected)], y, FOLDS.split(X), "neg_log_loss")
    assert found.path["score"].iloc[-1] == approx(expected, abs=1e-7)
    assert len(solves) == FOLDS.get_n_splits()


def test_each_score_on_the_path_is_that_of_a_model_without_the_removed_columns():
    X, y = customers()
    found = eliminate(named_pipeline(list(X)), X, y, cv=FOLDS, scoring="neg_log_loss", test=0)
    assert list(found.path["n_features"]) == [4, 3, 2, 1]
    for row in found.path.itertuples():
        X = X.drop(columns=row.removed or [])
        expected = loop_score(named_pipeline(list(X)), X, y, FOLDS.split(X), "neg_log_loss")
        assert row.score == approx(expected, abs=1e-5)


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_forest_really_loses_its_columns(engine):
    (X, y), forest = table(columns=5), RandomForestRegressor(5, max_features="sqrt", random_state=0)
    found = eliminate(forest, X, y, 3, cv=FOLDS, test=0, engine=engine)
    assert found.path["score"].iloc[-1] == approx(
        loop_score(forest, X[found.selected], y, FOLDS.split(X), "r2")
    )


def test_a_scorer_may_read_a_column_that_was_eliminated():
    def costly(model, X, y):
        return -np.average((model.predict(X) - y) ** 2, weights=X["d"].abs())

    X, y = table(rows=300)
    found = eliminate(Ridge(), X[:200], y[:200], 3, scoring=costly, test=(X[200:], y[200:]))
    errors = Ridge().fit(X[:200][found.selected], y[:200]).predict(X[200:][found.selected]) - y[200:]
    assert found.selected == ["a", "b", "c"]
    assert found.test["selected"].item() == approx(-np.average(errors**2, weights=X["d"][200:].abs()))
    with pytest.raises(InputError, match="keep"):
        eliminate(RandomForestRegressor(3), X, y, 2, scoring=costly, cv=2)


def test_a_model_that_counts_its_columns_is_eliminated_too():
    X, y = table(columns=5)
    assert eliminate(make_pipeline(PCA(5), Ridge()), X, y, 2).selected == ["a", "b"]


def test_the_test_rows_labels_change_only_the_test_scores():
    (X, y), (X_test, y_test) = table("binary", columns=8), table("binary", columns=8, seed=1)
    shuffled = np.random.default_rng(0).permutation(y_test)
    true, false = (eliminate(tight(), X, y, test=(X_test, labels)) for labels in (y_test, shuffled))
    pd.testing.assert_frame_equal(true.path, false.path)
    pd.testing.assert_frame_equal(true.path, eliminate(tight(), X, y, test=0).path)
    assert true.test["selected"].iloc[0] > false.test["selected"].iloc[0] + 0.1


def test_on_noise_the_held_out_score_stays_at_chance_while_the_path_flatters():
    held_out, flattering = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(150, 16)), np.arange(150) % 2
        found = eliminate(tight(), X, y, 4, scoring="accuracy", cv=3, test=0.6)
        held_out.append(found.test["selected"].item())
        flattering.append(found.path["score"].iloc[-1])
    assert np.mean(held_out) == approx(0.5, abs=0.04) and np.mean(flattering) > 0.6


def test_the_tolerance_stops_it_before_the_score_falls_too_far():
    X, y = table(rows=300, columns=6)
    found = eliminate(Ridge(), X, y, tolerance=0.15, test=0)
    scores = found.path["score"]
    assert found.selected == ["a", "b"] and scores.iloc[-1] < scores[0] - 0.15 <= scores.iloc[-2]
    assert len(eliminate(Ridge(), X, y, 4, 0.15).selected) == 4


def test_without_a_rule_it_picks_the_smallest_set_within_one_standard_error():
    found = eliminate(Ridge(), *table(rows=300, columns=8))
    path, best = found.path, found.path.loc[found.path["score"].idxmax()]
    smallest = path["n_features"][path["score"] >= best["score"] - best["se"]].min()
    assert found.selected == ["a", "b", "c"] and path["n_features"][path["chosen"]].item() == smallest


def test_kept_features_stay_and_groups_leave_whole():
    X, y = table(columns=7)
    found = eliminate(Ridge(), X, y, 2, keep="g", feature_groups={"noise": ["d", "e", "f"]})
    assert found.selected == ["a", "g"]
    assert sorted(found.path["removed"]) == ["", "b", "c", "noise"]


def test_asking_for_every_feature_removes_none():
    found = eliminate(Ridge(), *table(), 4)
    assert found.selected == list("abcd") and found.test["delta"].eq(0).all() and "4" in repr(found)


def rows_seen(**options):
    """The row numbers that each fit and each score of an elimination saw."""
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.rows_ = set(X.index)
            return self

        def predict(self, X):
            seen.append((self.rows_, set(X.index)))
            return X["a"].to_numpy()

    eliminate(Spy(), *table(), 3, **options)
    assert seen.count(seen[-1]) == 2
    return [each for each in seen if each != seen[-1]], seen[-1]


GROUPS = np.arange(120) // 4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": GROUPS},
        {"cv": GroupKFold(3), "groups": GROUPS},
        {"cv": ShuffleSplit(1)},
        {"cv": list(KFold(3).split(GROUPS))},
        {"cv": KFold(3).split(GROUPS)},
        {"cv": PredefinedSplit(GROUPS % 3)},
        {"cv": TimeSeriesSplit(3, gap=2)},
    ],
)
def test_a_fifth_is_held_out_from_every_round_under_any_split(options):
    rounds, (train, test) = rows_seen(**options)
    assert len(test) == 24 and rounds and all(fit | scored <= train - test for fit, scored in rounds)
    for fit, scored in [*rounds, (train, test)]:
        if "groups" in options:
            assert not set(GROUPS[list(fit)]) & set(GROUPS[list(scored)])
        if isinstance(options.get("cv"), TimeSeriesSplit):
            assert max(fit) + 2 < min(scored)


def test_the_test_scores_are_those_of_plain_weighted_fits():
    (X, y), weights = table(rows=160), np.random.default_rng(0).exponential(size=160)
    test = X[100:][["d", "c", "b", "a"]], y[100:], weights[100:]
    found = eliminate(Ridge(), X[:100], y[:100], 2, test=test, sample_weight=weights[:100])
    folds = [(np.arange(100), np.arange(100, 160))]
    full, selected = (loop_score(Ridge(), each, y, folds, "r2", weights) for each in (X, X[found.selected]))
    row = found.test.iloc[0]
    assert [row["full"], row["selected"], row["delta"]] == approx([full, selected, full - selected])
    assert row["ci_low"] < row["delta"] < row["ci_high"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X.set_axis([5, 1, 0, 2], axis=1)])
def test_test_rows_come_in_any_form(form):
    X, y = table()
    expected = eliminate(Ridge(), X[:80], y[:80], 2, test=(X[80:], y[80:]))
    found = eliminate(Ridge(), form(X[:80]), y[:80], 2, test=(form(X[80:]), y[80:]))
    assert list(found.support) == list(expected.support)
    assert list(found.test["selected"]) == approx(list(expected.test["selected"]), abs=1e-3)


@pytest.mark.parametrize(
    "model",
    BOOSTERS,
    ids=["lightgbm", "xgboost"],
)
def test_test_rows_may_bring_other_categories(model):
    (X, y), (X_test, y_test) = customers(), customers(seed=1)
    X_test.loc[:3, "plan"] = "added"
    X, X_test = (each.astype({"plan": "category", "note": "category"}) for each in (X, X_test))
    found = eliminate(model, X, y, 3, cv=2, scoring="accuracy", test=(X_test, y_test))
    X_test["plan"] = X_test["plan"].cat.set_categories(X["plan"].cat.categories)
    expected = accuracy_score(y_test, clone(model).fit(X, y).predict(X_test))
    assert found.test["full"].item() == approx(expected)


def test_a_class_that_training_never_saw_counts_as_an_error():
    (X, y), (X_test, y_test) = table("multiclass"), table("multiclass", seed=1)
    y_test[:9] = -1
    found = eliminate(tight(), X, y, 3, test=(X_test, y_test))
    expected = accuracy_score(y_test, tight().fit(X, y).predict(X_test))
    assert found.test.set_index("metric")["full"]["accuracy"] == approx(expected)


def test_rounds_that_all_fail_end_it_with_the_errors_named():
    class Needy(Ridge):
        def fit(self, X, y):
            assert X.nunique().min() > 1, "a constant column"
            return super().fit(X, y)

    found = eliminate(Needy(), *table(), tolerance=0.1)
    assert found.selected == list("abcd") and len(found.failures) == 4 and not found.complete


def test_without_test_rows_it_says_that_the_scores_are_optimistic():
    found = pickle.loads(pickle.dumps(eliminate(Ridge(), *table(), test=0)))
    assert found.test is None and "optimistic" in repr(found)


X, Y = table("binary")
BAD = [
    ({"n_features": 0}, "n_features is 0"),
    ({"n_features": 5}, "from 1 to 4"),
    ({"n_features": 0.5}, "whole number"),
    ({"n_features": 1, "keep": ["a", "b"]}, "2 must be kept"),
    ({"tolerance": -1}, "tolerance"),
    ({"tolerance": {"accuracy": 0.1}}, "first metric"),
    ({"keep": ["z"]}, "'z'"),
    ({"keep": [True, False, False, False]}, "matches no column"),
    ({"feature_groups": {"g": "[ab]", "h": "[bc]"}}, "only one"),
    ({"test": 1}, "fraction"),
    ({"test": -0.1}, "fraction"),
    ({"test": "last"}, "fraction"),
    ({"test": X}, "pair"),
    ({"test": (X, Y[1:])}, "in the test rows"),
    ({"test": (X.drop(columns="b"), Y)}, "'b'"),
    ({"test": (X.to_numpy(), Y)}, "same form"),
    ({"test": (X, Y == "yes")}, "same way"),
    ({"test": (X, ["maybe", *Y[1:]])}, "maybe"),
    ({"test": (X, Y, np.ones(120))}, "sample_weight"),
    ({"test": (X, ["yes"] * 120), "scoring": "roc_auc"}, "roc_auc"),
    ({"test": (X.assign(a=np.nan), Y)}, "test rows"),
]


@pytest.mark.parametrize(("bad", "said"), BAD)
def test_a_bad_argument_raises_one_error_that_names_it(bad, said):
    with pytest.raises(InputError, match=said):
        eliminate(tight(), X, Y, **bad)


@pytest.mark.parametrize("model", [KNeighborsRegressor(), RandomForestRegressor(3)])
def test_worker_processes_walk_the_same_path(model):
    # A scorer of the caller's own never runs in a thread of the driver.
    options = {"cv": 2, "scoring": lambda model, X, y: model.score(X, y)}
    one, two = (eliminate(model, *table(), 2, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(one.path, two.path)
    pd.testing.assert_frame_equal(one.test, two.test)


@pytest.mark.parametrize("test", [0, 0.3])
def test_a_model_without_skill_leads_with_that(test):
    X, y = table(rows=200)
    noise = eliminate(KNeighborsRegressor(), X, np.roll(y, 1), cv=FOLDS, test=test)
    assert repr(noise).index("does not beat the no-skill") < repr(noise).index("Selected")
    assert "no-skill" not in repr(eliminate(KNeighborsRegressor(), X, y, cv=FOLDS, test=test))
    if not test:
        expected = loop_score(DummyRegressor(), X, np.roll(y, 1), FOLDS.split(X), "r2")
        assert noise.result.full_skill.baseline == approx(expected)


def test_a_selection_that_rescues_a_drowned_model_is_not_called_skill_less():
    X, y = table(rows=200)
    found = eliminate(KNeighborsRegressor(), X.assign(d=1000 * X["d"]), y, cv=FOLDS, test=0.3)
    assert found.path["score"][0] < 0 and "no-skill" not in repr(found)


def test_own_test_rows_that_repeat_training_rows_are_pointed_out():
    X, y = table()
    found = eliminate(Ridge(), X, y, 3, test=(X[:30], y[:30]))
    assert "30 test rows are copies of training rows" in " ".join(found.result.manifest.notes)


def test_a_rare_class_does_not_widen_the_standard_error_that_chooses():
    random, scores = np.random.default_rng(0), []
    y = (np.arange(4000) < 160).astype(int)
    for _ in range(30):
        X = random.normal(size=(4000, 5)) + np.outer(y, [0.8, 0.8, 0.8, 0, 0])
        scores.append(-np.square(tight().fit(X, y).predict_proba(X)[:, 1] - y).mean())
    found = eliminate(tight(), X, y, test=0)
    assert found.path["se"][0] == approx(1.25 * np.std(scores), rel=0.4)
    assert found.selected == ["x0", "x1", "x2"]
