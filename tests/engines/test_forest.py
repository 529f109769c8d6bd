import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

from featimp_mlflow.engines import forest
from featimp_mlflow.engines.interface import Design

BASE = np.array([], int)
DROPS = [np.array([0]), np.array([1, 2]), np.array([4, 5, 6]), np.array([3])]


def make_design(classes=0, rows=300, weighted=False, blanks=False, levels=0):
    """Three quantities, a count, a one-hot category and one of many `levels`. No classes: regression."""
    rng = np.random.default_rng(0)
    total = rows + 100
    X = np.column_stack(
        [rng.normal(size=(total, 3)), rng.poisson(2, total), np.eye(3)[rng.integers(3, size=total)]]
    )
    y = X @ [2, 1, 0.5, 0.3, 1, 0, -1] + rng.normal(size=total)
    if levels:
        rare = np.eye(levels)[rng.integers(levels, size=total)]
        X, y = np.hstack([X, rare]), y + rare @ rng.normal(size=levels) * 2
    if classes:
        y = np.array(list("dbca"))[y.argsort().argsort() * classes // total]
    if blanks:
        X[rng.random(X.shape) < [0.1, 0.2, 0.02, 0.1, 0.1, 0, 0]] = np.nan
    weights = rng.exponential(size=rows) * (rng.random(rows) > 0.1) if weighted else None
    return Design(X[:rows], X[rows:], y[:rows], weights, seed=0, fold=0)


def make_forest(classes=0, n_estimators=5, **parameters):
    kind = RandomForestClassifier if classes else RandomForestRegressor
    return kind(n_estimators, random_state=0, **parameters)


def response(model):
    return "predict_proba" if is_classifier(model) else "predict"


def regrown(model, design, drops):
    assert forest.refusal(model, design) is None
    solver = forest.solver(model, design)
    assert forest.disagreement(solver, model, design) is None
    return solver.predict(drops, frozenset({response(model)}))[response(model)]


def refitted(model, design, columns):
    X_train, X_test = design.X_train.copy(), design.X_test.copy()
    X_train[:, columns] = X_test[:, columns] = 0
    fitted = clone(model).fit(X_train, design.y_train, sample_weight=design.weights)
    return getattr(fitted, response(model))(X_test)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_base_is_exactly_the_users_forest(classes):
    model, design = make_forest(classes), make_design(classes, weighted=True)
    np.testing.assert_array_equal(regrown(model, design, [DROPS[0], BASE])[1], refitted(model, design, BASE))
    assert not hasattr(model, "estimators_")


def test_predicted_classes_are_positions_in_the_sorted_labels():
    model, design = make_forest(4), make_design(4)
    positions = forest.solver(model, design).predict([BASE], frozenset({"predict"}))["predict"][0]
    expected = clone(model).fit(design.X_train, design.y_train).predict(design.X_test)
    np.testing.assert_array_equal(np.unique(design.y_train)[positions], expected)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("parameters", "table"),
    [
        ({"max_depth": 3}, {}),
        ({"max_depth": 3}, {"weighted": True}),
        ({"max_depth": 3}, {"blanks": True}),
        ({"max_depth": 2, "n_estimators": 2}, {"rows": 9000}),
        ({"min_samples_leaf": 60, "max_samples": 0.8}, {}),
        ({"min_samples_leaf": 0.05, "min_samples_split": 0.2}, {"blanks": True}),
        ({"min_weight_fraction_leaf": 0.05, "bootstrap": False}, {"weighted": True}),
        ({"min_impurity_decrease": 0.02}, {"weighted": True}),
    ],
    ids=str,
)
def test_equals_a_refit_when_every_column_is_a_candidate(classes, parameters, table):
    # Only ties between columns are then left to chance, and large nodes have none.
    model = make_forest(classes, max_features=None, **{"min_samples_split": 80} | parameters)
    design = make_design(classes, **{"rows": 1000} | table)
    expected = [refitted(model, design, columns) for columns in DROPS]
    np.testing.assert_allclose(regrown(model, design, DROPS), expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "entropy"},
        {"criterion": "log_loss", "min_impurity_decrease": 0.03},
        {"class_weight": "balanced"},
        {"class_weight": "balanced", "bootstrap": False},
        {"class_weight": "balanced_subsample"},
        {"class_weight": "balanced_subsample", "bootstrap": False},
        {"class_weight": {"b": 3.3, "d": 0.7}},
    ],
    ids=str,
)
def test_class_weights_and_entropy_equal_a_refit(classes, parameters):
    model = make_forest(classes, max_features=None, max_depth=3, min_samples_leaf=30, **parameters)
    design = make_design(classes, rows=1000, weighted=True)
    expected = [refitted(model, design, columns) for columns in DROPS[:2]]
    np.testing.assert_allclose(regrown(model, design, DROPS[:2]), expected, atol=1e-9)


def test_rare_dummies_equal_a_refit():
    rng = np.random.default_rng(0)
    X = np.eye(30)[rng.integers(30, size=(600, 2))].reshape(600, 60)
    y = X @ rng.normal(size=60) + rng.normal(size=600)
    model = make_forest(max_depth=8, min_samples_split=60)
    design = Design(X[:500], X[500:], y[:500], None, seed=0, fold=0)
    block = np.arange(30)
    np.testing.assert_allclose(regrown(model, design, [block])[0], refitted(model, design, block), atol=1e-9)


@pytest.mark.parametrize(
    ("classes", "criterion"), [(0, "squared_error"), (2, "gini"), (3, "gini"), (3, "entropy")]
)
def test_long_chains_of_rare_dummies_among_quantities_equal_a_refit(classes, criterion):
    rng = np.random.default_rng(1)
    X = np.hstack([np.eye(25)[rng.integers(25, size=(2000, 2))].reshape(2000, 50), rng.random((2000, 1))])
    y = X @ [*rng.exponential(size=50), 0.5] + 0.2 * rng.normal(size=2000)
    y = y.argsort().argsort() * classes // 2000 if classes else y
    limits = {"min_samples_split": 300, "min_samples_leaf": 10, "min_impurity_decrease": 0.002}
    model = make_forest(classes, criterion=criterion, max_features=None, bootstrap=False, **limits)
    design = Design(X[:1600], X[1600:], y[:1600], rng.uniform(0.5, 2, 1600), seed=0, fold=0)
    block = np.arange(25)
    np.testing.assert_allclose(regrown(model, design, [block])[0], refitted(model, design, block), atol=1e-9)


def test_a_forest_that_splits_on_categories_is_refused():
    model = make_forest()
    if "categorical_features" not in model.get_params():
        pytest.skip("this scikit-learn's forests have no categories")
    for setting in ([3], "from_dtype"):
        assert "categorical" in forest.refusal(model.set_params(categorical_features=setting), make_design())


def test_values_that_scikit_learn_cannot_tell_apart_are_not_split():
    model, design = make_forest(max_depth=3, min_samples_leaf=20), make_design()
    scale = [1, 1e-6, 1, 1, 5e-8, 5e-8, 1]
    design = replace(design, X_train=design.X_train * scale, X_test=design.X_test * scale)
    np.testing.assert_allclose(regrown(model, design, DROPS[:1])[0], refitted(model, design, [0]), atol=1e-9)


@pytest.mark.parametrize(
    ("classes", "columns", "parameters", "table"),
    [
        # Weak columns: where one won, the strong column was no candidate, which a fresh draw forgets.
        (0, [1], {"max_depth": 3, "max_features": 2}, {}),
        (2, [2, 4, 5, 6], {"max_depth": 3, "max_features": 2}, {"weighted": True}),
        (3, [1, 2], {"max_depth": 3, "max_features": 2}, {"blanks": True}),
        (2, [0], {}, {"rows": 60}),
        # The search often ends on a held dummy with no allowed split, and goes on once that is constant.
        (0, [3, 4, 5, 6], {"max_features": 1, "min_samples_leaf": 20, "bootstrap": False}, {"rows": 55}),
        # Rare dummies are tallied, and a small node draws among the few that it has.
        (2, [0], {}, {"rows": 150, "levels": 60}),
        (3, list(range(7, 67)), {"max_depth": 6}, {"rows": 150, "levels": 60, "weighted": True}),
        (0, [1, 4, 5, 6], {"max_features": 4}, {"rows": 80, "levels": 60}),
    ],
    ids=str,
)
def test_cannot_be_told_from_refits_over_many_seeds(classes, columns, parameters, table):
    design, differences = make_design(classes, **table), []
    for seed in range(40):
        model = make_forest(classes, 25, **parameters).set_params(random_state=seed)
        ours = regrown(model, replace(design, seed=seed), [np.array(columns)])[0]
        differences.append(ours - refitted(model, design, columns))
    differences = np.array(differences)
    # Splits that are too good spread the predictions further from their mean.
    mean = refitted(model.set_params(n_estimators=100), design, columns)
    spread = (differences * (mean - mean.mean(axis=0))).reshape(len(differences), -1).sum(axis=1)

    def z(sample):
        return sample.mean(axis=0) / sample.std(axis=0, ddof=1) * np.sqrt(len(sample))

    assert np.mean(z(differences) ** 2) < 2.5
    assert abs(z(spread)) < 3.5


def test_a_column_that_no_tree_used_gives_exactly_the_base():
    model, design = make_forest(2, min_samples_leaf=3), make_design(2)
    design.X_train[:, 2] = np.arange(300) == 0
    base, dropped = regrown(model, design, [BASE, np.array([2])])
    np.testing.assert_array_equal(dropped, base)


def test_batches_threads_and_column_order_change_nothing():
    model, design, needs = make_forest(3, 20), make_design(3), frozenset({"predict_proba"})
    together = regrown(model, design, DROPS)
    solver = forest.solver(model, design)
    with ThreadPoolExecutor(2) as pool:
        apart = pool.map(lambda columns: solver.predict([columns[::-1]], needs), DROPS[::-1])
    np.testing.assert_array_equal([each["predict_proba"][0] for each in apart][::-1], together)


@pytest.mark.parametrize("change", [{"seed": 1}, {"fold": 1}])
def test_each_seed_and_fold_has_its_own_draws(change):
    model, design = make_forest(2), make_design(2)
    assert (regrown(model, design, DROPS) != regrown(model, replace(design, **change), DROPS)).any()


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csr_array, np.asfortranarray])
def test_the_designs_layout_changes_nothing(convert):
    model, design = make_forest(2), make_design(2)
    converted = replace(design, X_train=convert(design.X_train), X_test=convert(design.X_test))
    np.testing.assert_array_equal(regrown(model, converted, DROPS), regrown(model, design, DROPS))


def test_keeps_less_memory_than_the_fitted_trees():
    model, design = make_forest(n_estimators=20), make_design()
    trees = clone(model).fit(design.X_train, design.y_train).estimators_
    theirs = sum(tree.tree_.__getstate__()["nodes"].nbytes for tree in trees)
    assert design.X_train.size * 4 < forest.solver(model, design).nbytes < theirs


def test_disagrees_when_the_trees_were_fitted_on_other_weights():
    model, design = make_forest(2, bootstrap=False), make_design(2, weighted=True)
    fitted = clone(model).fit(design.X_train, design.y_train, sample_weight=design.weights)
    fitted.estimators_[-1].fit(design.X_train, design.y_train == "d", sample_weight=design.weights * 2)
    assert "could not be recovered" in forest.disagreement(forest.ForestSolver(fitted, design), model, design)


class Subclass(RandomForestRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "change", "reason"),
    [
        (Subclass(), {}, "Subclass"),
        (ExtraTreesRegressor(), {}, "ExtraTreesRegressor"),
        (make_forest(max_leaf_nodes=8), {}, "max_leaf_nodes"),
        (make_forest(ccp_alpha=0.1), {}, "ccp_alpha"),
        (make_forest(monotonic_cst=np.ones(7)), {}, "monotonic_cst"),
        (make_forest(criterion="poisson"), {}, "poisson"),
        (make_forest(), {"y_train": np.zeros((300, 2))}, "several columns"),
        (make_forest(), {"weights": -np.ones(300)}, "negative"),
        (make_forest(), {"X_train": sparse.csr_matrix((300, 100_000))}, "sparse"),
    ],
)
def test_refuses_what_it_does_not_cover(model, change, reason):
    assert reason in forest.refusal(model, replace(make_design(), **change))


def test_importing_the_engine_does_not_import_numba():
    code = "import sys, featimp_mlflow.engines.forest; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_loads_where_no_cache_can_be_written():
    # This locator serves only notebooks, which leaves numba with no folder, as on a read-only machine.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    code = "from featimp_mlflow.engines.regrow import add_tree; print(add_tree.stats.cache_path)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).strip() == "None"
