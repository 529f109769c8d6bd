"""Scores against scikit-learn's scorers, and influences against derivatives and textbook forms."""

from dataclasses import replace

import numpy as np
import pytest
import sklearn
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from featimp_mlflow.core.influence import COUNTED
from featimp_mlflow.core.metrics import choose_metrics, on_other_folds
from featimp_mlflow.core.problem import Fold, Problem
from featimp_mlflow.core.scoring import FoldScorer, variance
from featimp_mlflow.errors import InputError

AVERAGED = [name for name in COUNTED if "_" in name]
SHARED = ["neg_brier_score", "neg_log_loss", "accuracy", "roc_auc_ovr", "roc_auc_ovr_weighted", *AVERAGED]
FORMULAS = {
    0: ["r2", *(f"neg_{name}_error" for name in ("root_mean_squared", "mean_squared", "mean_absolute"))],
    2: [*SHARED, "roc_auc", "f1", "precision", "recall", "jaccard"],
    4: SHARED,
}
FORMULAS[0].append("neg_mean_absolute_percentage_error")


def drawn(k, rows=60, subsets=2, weighted=False, ties=False, **changes):
    """A one-fold problem with k text classes (0 for a quantity), and some models' predictions."""
    rng = np.random.default_rng(k)
    classes, every = np.array(["ant", "bee", "cat", "dog"][:k]), np.arange(rows)
    if k:
        codes = rng.integers(k, size=rows)
        chances = rng.random((subsets, rows, k)) + 0.4 * np.eye(k)[codes]
        chances = np.ceil(chances * 3) if ties else chances
        chances /= chances.sum(axis=2, keepdims=True)
        y, predictions = classes[codes], {"predict_proba": chances, "predict": chances.argmax(axis=2)}
    else:
        y = codes = rng.gamma(5, size=rows) + 3
        predictions = {"predict": y + rng.uniform(-2, 2, (subsets, rows))}
    task = {0: "regression", 2: "binary"}.get(k, "multiclass")
    weights = rng.uniform(0.2, 3, rows) if weighted else None
    problem = Problem(every[:, None], y, task, ("x",), (Fold(every, every),), classes, codes, 1, weights)
    return replace(problem, **changes), predictions


def only(predictions, subset):
    return {name: values[subset : subset + 1] for name, values in predictions.items()}


def measured(problem, predictions, scoring, subset=0):
    metrics, _ = choose_metrics(scoring, problem, frozenset(predictions))
    return FoldScorer(problem, 0).measure(metrics, only(predictions, subset))


class Regressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return self.answers["predict"][0]


class Classifier(ClassifierMixin, BaseEstimator):
    def predict(self, X):
        return self.classes_[self.answers["predict"][0]]

    def predict_proba(self, X):
        return self.answers["predict_proba"][0]


def by_scikit_learn(name, problem, predictions):
    model = Regressor() if problem.task == "regression" else Classifier()
    model.answers, model.classes_ = predictions, problem.classes
    scorer = sk.get_scorer(name)
    binary = ("f1", "precision", "recall", "jaccard", "average_precision", "d2_brier_score")
    if problem.task == "binary" and name in (*binary, "neg_brier_score"):
        scorer._kwargs["pos_label"] = str(problem.classes[problem.positive])
    weights = {} if problem.weights is None else {"sample_weight": problem.weights}
    return scorer(model, problem.X, problem.y, **weights)


@pytest.mark.parametrize("k", FORMULAS)
@pytest.mark.parametrize(("weighted", "ties", "positive"), [(False, False, 1), (True, True, 0)])
def test_every_formula_matches_scikit_learn(k, weighted, ties, positive):
    problem, predictions = drawn(k, weighted=weighted, ties=ties, positive=positive)
    for name, own in measured(problem, predictions, FORMULAS[k]).items():
        assert own.score == pytest.approx(by_scikit_learn(name, problem, predictions), rel=1e-12), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("guesses", [[0, 1, 3], [0, 1], [2]])
def test_classes_absent_from_the_labels_or_the_predictions_score_as_in_scikit_learn(guesses):
    problem, predictions = drawn(4)
    problem = replace(problem, codes=problem.codes % 3, y=problem.classes[problem.codes % 3])
    predictions["predict"] = np.random.default_rng(0).choice(guesses, (1, 60))
    found = measured(problem, predictions, [*AVERAGED, "neg_log_loss"])
    for name in AVERAGED:
        assert found[name].score == pytest.approx(by_scikit_learn(name, problem, predictions), abs=1e-12)
    expected = sk.log_loss(problem.y, predictions["predict_proba"][0], labels=problem.classes)
    assert found["neg_log_loss"].score == pytest.approx(-expected)


@pytest.mark.parametrize("k", [2, 4])
def test_single_precision_probabilities_score_as_in_scikit_learn(k):
    problem, predictions = drawn(k)
    predictions["predict_proba"] = predictions["predict_proba"].astype(np.float32)
    for name, own in measured(problem, predictions, SHARED[:4]).items():
        assert own.score == pytest.approx(by_scikit_learn(name, problem, predictions), rel=1e-6)


def test_a_probability_of_zero_costs_what_it_does_in_scikit_learn():
    problem, predictions = drawn(2)
    predictions["predict_proba"] = predictions["predict_proba"].round()
    expected = by_scikit_learn("neg_log_loss", problem, predictions)
    assert measured(problem, predictions, "neg_log_loss")["neg_log_loss"].score == pytest.approx(expected)


@pytest.mark.parametrize("k", FORMULAS)
def test_an_influence_is_the_slope_of_scikit_learns_score_in_that_rows_weight(k):
    problem, predictions = drawn(k, weighted=True, ties=True)
    direction = np.random.default_rng(1).normal(size=60)
    for name, own in measured(problem, predictions, FORMULAS[k]).items():
        up, down = (
            by_scikit_learn(
                name, replace(problem, weights=problem.weights * (1 + step * direction)), predictions
            )
            for step in (1e-6, -1e-6)
        )
        assert own.influence @ direction == pytest.approx((up - down) / 2e-6, abs=1e-7), name


def test_the_variance_of_a_difference_in_auc_is_delongs():
    problem, predictions = drawn(2, ties=True)
    placements = []
    for values in predictions["predict_proba"][:, :, 1]:
        wins = (np.sign(values[problem.codes == 1, None] - values[problem.codes == 0]) + 1) / 2
        placements.append((wins.mean(axis=1), wins.mean(axis=0)))
    expected = sum(np.var(a - b) / len(a) for a, b in zip(*placements, strict=True))
    metrics, _ = choose_metrics("roc_auc", problem, frozenset(predictions))
    paired = FoldScorer(problem, 0).pair(metrics, predictions, measured(problem, predictions, "roc_auc"))
    assert [own["roc_auc"][1] for own in paired] == [0, pytest.approx(expected)]


@pytest.mark.parametrize("k", FORMULAS)
@pytest.mark.parametrize(("rows", "grouped"), [(37, False), (9001, False), (9001, True)])
def test_a_score_is_bit_identical_whatever_else_is_in_the_batch(k, rows, grouped):
    units = np.arange(rows) % 8500 if grouped else None
    problem, predictions = drawn(k, rows, subsets=4, weighted=True, units=units)
    if k:
        predictions["predict_proba"][2] = predictions["predict_proba"][2].round(1)
    metrics, _ = choose_metrics(FORMULAS[k][:7], problem, frozenset(predictions))
    scorer, base = FoldScorer(problem, 0), measured(problem, predictions, FORMULAS[k][:7])
    alone = [scorer.pair(metrics, only(predictions, subset), base)[0] for subset in range(4)]
    assert scorer.pair(metrics, predictions, base) == alone
    assert alone[0] == {name: (own.score, 0) for name, own in base.items()}


@pytest.mark.parametrize(("k", "response"), [(0, "predict"), (2, "predict_proba"), (4, "predict_proba")])
def test_a_blank_prediction_never_passes_for_a_score(k, response):
    problem, predictions = drawn(k)
    predictions[response][0, 7] = np.nan
    names = [name for name in FORMULAS[k] if name not in ("accuracy", *COUNTED)]
    assert np.isnan([own.score for own in measured(problem, predictions, names).values()]).all()


@pytest.mark.parametrize("k", FORMULAS)
def test_every_named_scorer_matches_scikit_learn_or_is_refused_by_name(k):
    problem, predictions = drawn(k, positive=0)
    problem, works = replace(problem, folds=problem.folds * 3), 0
    for name in sk.get_scorer_names():
        if k == 2 and (name == "top_k_accuracy" or name.endswith("likelihood_ratio")):
            continue
        if k > 2 and name == "average_precision" and sklearn.__version__.startswith("1.8."):
            continue  # That release's own scorer fails on several classes with text names.
        try:
            choose_metrics(name, problem, frozenset(predictions))
        except InputError as error:
            assert str(error).startswith(name) and "Set metrics" in str(error)
            continue
        score, works = measured(problem, predictions, name)[name].score, works + 1
        assert score == pytest.approx(by_scikit_learn(name, problem, predictions)), name
    assert works >= 13


@pytest.mark.parametrize("positive", [0, 1])
def test_likelihood_ratios_follow_the_positive_class(positive):
    problem, predictions = drawn(2, positive=positive)
    called, actual = predictions["predict"][0] == positive, problem.codes == positive
    found = measured(problem, predictions, ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"])
    hits, alarms = called[actual].mean(), called[~actual].mean()
    assert [own.score for own in found.values()] == pytest.approx([hits / alarms, (hits - 1) / (1 - alarms)])


def test_the_jackknife_of_a_mean_gives_its_textbook_variance():
    problem, predictions = drawn(0, rows=20)
    scorer = sk.make_scorer(sk.mean_absolute_error, greater_is_better=False)
    own = measured(problem, predictions, scorer)["mean_absolute_error"]
    errors = np.abs(predictions["predict"][0] - problem.y)
    assert (own.score, variance(own.influence)) == pytest.approx((-errors.mean(), errors.var(ddof=1) / 20))


def test_a_metric_under_the_users_own_name_keeps_its_nature():
    problem, predictions = drawn(2)
    [right, area], _ = choose_metrics(
        {"right": "accuracy", "accuracy": "roc_auc"}, problem, frozenset(predictions)
    )
    assert (right.stepwise, area.stepwise, area.interval) == (True, False, "delong")
    one_class = replace(problem, folds=(Fold(np.arange(60), np.flatnonzero(problem.codes)),))
    assert on_other_folds((right, area), one_class) == (right,)
    with pytest.raises(InputError, match="area is undefined here: fold 1 has no test row of class 'ant'"):
        choose_metrics({"area": "roc_auc"}, one_class, frozenset(predictions))


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("auc", "Did you mean 'roc_auc'"),
        ([], "is empty"),
        (sk.f1_score, "is not a scorer"),
        ([lambda model, X, y: 0, lambda model, X, y: 1], "both called 'lambda'"),
        (lambda model, X, y: 0, "takes no sample_weight"),
        ("neg_log_loss", "needs predict_proba"),
    ],
)
def test_unusable_scoring_is_refused(scoring, message):
    with pytest.raises(InputError, match=message):
        choose_metrics(scoring, drawn(2, weighted=True)[0], frozenset({"predict"}))
