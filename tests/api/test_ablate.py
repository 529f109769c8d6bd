import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from api.api_cases import FOLDS, ablate, deltas, eliminate, loop_deltas, loop_score, table, tight
from pytest import approx
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsRegressor

import featimp_mlflow
from featimp_mlflow import InputError

pytestmark = pytest.mark.usefixtures("silence")


@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        ("regression", ["r2", "neg_mean_absolute_error", "neg_root_mean_squared_error"]),
        ("binary", ["neg_brier_score", "neg_log_loss", "roc_auc", "accuracy"]),
        ("multiclass", ["neg_brier_score", "neg_log_loss", "roc_auc_ovr", "accuracy"]),
    ],
)
def test_default_study_equals_a_loop_over_seeded_scikit_learn_folds(task, metrics):
    X, y = table(task, columns=3)
    y = (y == "yes") * 1 if task == "binary" else y
    model, kind = (Ridge(), KFold) if task == "regression" else (tight(), StratifiedKFold)
    study = ablate(model, X, y, cv=3, random_state=7)
    assert list(study.scores["metric"]) == metrics
    for metric in metrics:
        expected = loop_deltas(model, X, y, kind(3, shuffle=True, random_state=7), metric)
        assert deltas(study, metric) == approx(expected, abs=1e-5)


def test_deltas_on_the_training_rows_are_the_sums_of_squares_of_drop1(shared_data):
    cases = json.loads((shared_data / "published" / "tables.json").read_text())
    published = next(case for case in cases if case["id"] == "swiss")["drop_one"]
    swiss, rows = pd.read_csv(shared_data / "published" / "swiss.csv"), np.arange(47)
    y = swiss.pop("Fertility")
    study = ablate(LinearRegression(), swiss, y, cv=[(rows, rows)], scoring="neg_mean_squared_error")
    expected = {row["dropped"]: row["sum_sq"] / 47 for row in published[1:]}
    assert deltas(study) == approx(expected, abs=0.5 / 47)


@pytest.mark.parametrize(
    "form", [lambda cv, X: cv, lambda cv, X: list(cv.split(X)), lambda cv, X: cv.split(X)]
)
@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3, gap=2),
        ShuffleSplit(1, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        PredefinedSplit(np.arange(120) % 3 - 1),
    ],
)
def test_a_splitter_its_list_and_its_generator_give_the_loops_deltas(cv, form):
    X, y = table(columns=3)
    assert deltas(ablate(Ridge(), X, y, cv=form(cv, X))) == approx(loop_deltas(Ridge(), X, y, cv, "r2"))


def test_folds_may_be_masks():
    X, y = table()
    masks = [(X.index % 2 == side, X.index % 2 != side) for side in (0, 1)]
    assert deltas(ablate(Ridge(), X, y, cv=masks)) == approx(loop_deltas(Ridge(), X, y, masks, "r2"))


def test_a_splitter_is_given_the_groups_own_labels():
    class ByYear:
        def split(self, X, y, groups):
            yield np.flatnonzero(groups < 2023), np.flatnonzero(groups >= 2023)

    (X, y), years = table(), np.repeat([2021, 2022, 2023], 40)
    expected = loop_deltas(Ridge(), X, y, [(np.arange(80), np.arange(80, 120))], "r2")
    assert deltas(ablate(Ridge(), X, y, cv=ByYear(), groups=years)) == approx(expected)


@pytest.mark.parametrize("options", [{"cv": 3, "groups": True}, {"cv": GroupKFold(3), "groups": True}, {}])
def test_a_model_gains_nothing_by_memorising_groups_or_copies(options):
    X, _ = table(rows=60)
    X, y = X.loc[X.index.repeat(4)], np.random.default_rng(1).normal(size=60).repeat(4)
    options = {**options, "groups": [f"g{row}" for row in X.index]} if options else {}
    assert loop_score(KNeighborsRegressor(1), X, y, FOLDS.split(X), "r2") > 0.7
    assert ablate(KNeighborsRegressor(1), X, y, **options).scores["base_score"][0] < 0


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize(("task", "metric"), [("regression", "r2"), ("binary", "neg_log_loss")])
def test_weights_reach_the_fit_and_the_score(task, metric, engine):
    (X, y), weights = table(task, columns=3), np.random.default_rng(2).exponential(size=120)
    model = Ridge() if task == "regression" else tight()
    study = ablate(model, X, y, cv=FOLDS, scoring=metric, sample_weight=list(weights), engine=engine)
    assert deltas(study) == approx(loop_deltas(model, X, y, FOLDS, metric, weights), abs=1e-5)


def test_groups_by_list_and_by_glob_are_dropped_jointly():
    X, y = table()
    found = deltas(ablate(Ridge(), X, y, cv=FOLDS, feature_groups={"list": ["b", "a"], "glob": "[ab]"}))
    full, rest = (loop_score(Ridge(), part, y, FOLDS.split(X), "r2") for part in (X, X[["c", "d"]]))
    assert [found["list"], found["glob"]] == approx([full - rest] * 2)


FORMS = {
    "odd index": lambda X, y: (X.set_axis(["row"] * len(X)), pd.Series(y, index=range(500, 380, -1))),
    "integer names": lambda X, y: (X.set_axis([3, 0, 7, 1], axis="columns"), y),
    "nullable": lambda X, y: (X.convert_dtypes(), pd.array(y, "Int64")),
    "arrow": lambda X, y: (X.convert_dtypes(dtype_backend="pyarrow"), pd.Series(y, dtype="int8[pyarrow]")),
    "categories": lambda X, y: (X.astype({"d": "category"}), pd.Categorical(y, categories=[1, 5, 0])),
    "bool target": lambda X, y: (X, y == 1),
    "nullable bool target": lambda X, y: (X, pd.array(y == 1, "boolean")),
    "column target": lambda X, y: (X, pd.DataFrame({"y": y})),
    "array": lambda X, y: (X.to_numpy(), y.astype(float)),
    "lists": lambda X, y: (X.to_numpy().tolist(), [("no", "yes")[each] for each in y]),
    "sparse matrix": lambda X, y: (sparse.csc_matrix(X), y),
    "sparse array": lambda X, y: (sparse.coo_array(X), y),
}


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_and_target_gives_the_same_study(form, engine):
    X, y = table("binary")
    X, y = X.assign(d=X["d"].round()), (y == "yes") * 1
    expected = ablate(tight(), X, y, cv=FOLDS)
    study = ablate(tight(), *FORMS[form](X, y), cv=FOLDS, engine=engine, odds=True, clusters=True)
    assert list(deltas(study).values()) == approx(list(deltas(expected).values()), abs=1e-5)
    assert study.complete and (study.odds_ratios["odds_ratio"][study.odds_ratios["rank"] == 1] > 1).all()


class Picky(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        if X["b"].nunique() == 1:
            raise ArithmeticError("b is constant")
        self.model_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_a_failing_subset_gives_a_failed_row_and_the_rest_finish():
    X, y = table()
    study = ablate(Picky(), X, y, cv=FOLDS)
    rows = study.importance.query("metric == 'r2'").set_index("feature")
    assert rows["verdict"]["b"] == "failed" and np.isnan(rows["delta"]["b"])
    assert rows["delta"]["a"] == approx(loop_deltas(Ridge(), X, y, FOLDS, "r2")["a"])
    assert not study.complete and "b is constant" in study.failures[0][1]


def test_the_callers_objects_are_unchanged_and_the_study_repeats():
    (X, y), state = table(), np.random.RandomState(0)
    model, cv = RandomForestRegressor(3, random_state=state), KFold(2, shuffle=True, random_state=state)
    options = {"cv": cv, "random_state": state, "sample_weight": np.ones(120), "engine": "refit"}
    before = pickle.dumps((model, X, y, options))
    first, second = (ablate(model, X, y, **options) for _ in range(2))
    assert pickle.dumps((model, X, y, options)) == before
    assert deltas(first) == deltas(second)


def test_a_splitter_without_a_seed_takes_the_studys():
    X, y = table()
    study = ablate(Ridge(), X, y, cv=KFold(3, shuffle=True), random_state=1)
    assert deltas(study) == approx(loop_deltas(Ridge(), X, y, FOLDS, "r2"))


def test_library_warnings_become_notes_or_nothing():
    X, y = table("multiclass")
    y[:2] = 9
    study = ablate(LogisticRegression(max_iter=1, verbose=1), X, y, odds=True)
    assert any("converged" in note for note in study.notes)
    assert ablate(Ridge(), X, X["a"], cv=KFold(2), groups=X.index % 9).complete


def test_a_study_cannot_be_changed_and_survives_pickling():
    study = ablate(tight(), *table("binary"), odds=True)
    expected = study.importance
    for frame in (study.importance, study.odds_ratios, study.scores):
        frame.iloc[:, 0] = "changed"
    for name in ("importance", "run_id", "other"):
        with pytest.raises(AttributeError):
            setattr(study, name, None)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(study)).importance, expected)
    assert "changed" not in {study.odds_ratios.iloc[0, 0], study.scores.iloc[0, 0]} and study.run_id is None


def test_a_study_is_named_for_its_model_and_its_target_or_table():
    X, y = table()
    assert ablate(Ridge(), X, pd.Series(y, name="price")).result.manifest.name == "Ridge for price"
    assert "“houses”" in repr(ablate(Ridge(), X, y, data_name="houses"))
    assert "Python" not in repr(ablate(Ridge(), X, y))


def test_importing_is_light_and_untracked_work_needs_no_mlflow_or_matplotlib(tmp_path):
    script = """
import sys, featimp_mlflow as f
assert not {"numpy", "pandas", "sklearn"} & set(sys.modules)
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
for run in (f.ablate, f.eliminate):
    run(LogisticRegression(), *load_iris(return_X_y=True), track=False, n_jobs=1)
print(*{"mlflow", "matplotlib", "hydra", "numba"} & set(sys.modules), end="")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


X, Y = table()
BAD = [
    ({"model": Ridge}, "instance"),
    ({"model": "ridge"}, "lacks get_params"),
    ({"model": Ridge(alpha=-1)}, "alpha"),
    ({"model": LogisticRegression()}, "quantity"),
    ({"model": LogisticRegression(), "y": np.zeros(120)}, "one class"),
    ({"model": LogisticRegression(), "y": [1, "a"] * 60}, "neither all text"),
    ({"model": tight(), "y": Y > 0, "positive_class": "maybe"}, "maybe"),
    ({"model": tight(), "y": Y > 0, "odds": {"fit": "mdoel"}}, "mdoel"),
    ({"model": tight(), "y": Y > 0, "odds": {"reference": {"z": 1}}}, "'z'"),
    ({"model": KNeighborsRegressor(), "sample_weight": np.ones(120)}, "weights"),
    ({"X": "houses.csv"}, "shape"),
    ({"X": X["a"]}, "shape"),
    ({"X": [[1, 2], [3]]}, "shape"),
    ({"X": X.iloc[:0], "y": []}, "shape"),
    ({"X": X.set_axis(list("abab"), axis="columns")}, "2 columns named 'a'"),
    ({"X": X.assign(a=np.nan)}, "NaN"),
    ({"X": X.assign(a="text")}, "text"),
    ({"y": None}, "shape"),
    ({"y": "a"}, "shape"),
    ({"y": Y[1:]}, "120 rows"),
    ({"y": np.where(Y > 0, np.nan, Y)}, "blank"),
    ({"y": ["a", "b"] * 60}, "numbers"),
    ({"y": np.ones(120)}, "varies"),
    ({"cv": 1}, "folds"),
    ({"cv": 121}, "121 folds"),
    ({"cv": 0.2}, "cv"),
    ({"cv": "5"}, "cv"),
    ({"cv": KFold}, "cv"),
    ({"cv": iter([])}, "generator"),
    ({"cv": [(1, 2)]}, "cv"),
    ({"cv": [([0, 1], [500])]}, "cv"),
    ({"cv": GroupKFold()}, "groups"),
    ({"groups": [1, 2]}, "groups"),
    ({"groups": [1, None] * 60}, "blank"),
    ({"groups": [1, 2] * 60}, "2 groups"),
    ({"sample_weight": -np.ones(120)}, "negative"),
    ({"scoring": "rmse"}, "neg_root_mean_squared_error"),
    ({"scoring": "accuracy"}, "regression"),
    ({"scoring": 3}, "scorer"),
    ({"feature_groups": ["a"]}, "name"),
    ({"feature_groups": {"g": ["z"]}}, "'z'"),
    ({"feature_groups": {"g": []}}, "empty"),
    ({"feature_groups": {"a": ["b", "c"]}}, "name of a column"),
    ({"positive_class": 1}, "two classes"),
    ({"clusters": "no"}, "clusters"),
    ({"odds": "model"}, "odds"),
    ({"odds": {"fti": "model"}}, "'fit'"),
    ({"engine": "fast"}, "fast"),
    ({"n_jobs": 0}, "n_jobs"),
    ({"n_jobs": 1.5}, "n_jobs"),
    ({"random_state": -1}, "random_state"),
    ({"random_state": "seed"}, "random_state"),
    ({"tolerance": -1}, "tolerance"),
    ({"track": "false"}, "track"),
    ({"run_name": 3}, "run_name"),
    ({"models": "some"}, "some"),
    ({"resume": "abc"}, "track"),
]


@pytest.mark.parametrize(("bad", "said"), BAD)
def test_a_bad_argument_raises_one_error_that_names_it(bad, said):
    with pytest.raises(InputError, match=said):
        ablate(**{"model": Ridge(), "X": X, "y": Y, **bad})


def test_every_public_name_can_be_imported():
    assert all(getattr(featimp_mlflow, name).__name__ == name for name in featimp_mlflow.__all__)


def test_copies_of_rows_are_no_new_evidence_for_an_odds_ratio():
    X, y = table("binary")
    rows = np.repeat(np.arange(len(y)), 5)
    odds = ablate(tight(), X.iloc[rows], y[rows], odds=True).odds_ratios.set_index("feature")
    once = sm.Logit(y == "yes", sm.add_constant(X)).fit(disp=0, cov_type="HC0")
    assert odds.loc[list(X), "se"].tolist() == approx(once.bse[list(X)].tolist(), rel=0.01)


def test_a_splitter_that_parts_groups_is_pointed_out():
    X, y = table()
    groups = np.arange(len(y)) % 10
    assert "40 test rows share a group" in " ".join(ablate(Ridge(), X, y, cv=KFold(3), groups=groups).notes)
    assert "share a group" not in " ".join(ablate(Ridge(), X, y, groups=groups).notes)


def test_a_table_of_counts_gives_the_study_of_its_cases():
    X, y = table("binary", rows=400)
    cells = (X > 0).assign(y=y).value_counts().reset_index()
    cases = cells.loc[cells.index.repeat(cells["count"])]
    study = ablate(tight(), cells[list(X)], cells["y"], sample_weight=cells["count"], scoring="roc_auc")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    expected = loop_deltas(tight(), cases[list(X)], cases["y"].to_numpy(), folds, "roc_auc")
    assert deltas(study) == approx(expected, abs=1e-6)
    counted = cells[list(X)], cells["y"], cells["count"]
    assert eliminate(tight(), *counted[:2], 3, sample_weight=counted[2], test=counted).selected == [*"abc"]
    with pytest.raises(InputError, match="counts of a sample"):
        ablate(tight(), cells[list(X)], cells["y"], sample_weight=10**6 * cells["count"])
